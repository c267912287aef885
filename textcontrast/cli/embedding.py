"""The commands that put a model to use."""

import json
from typing import Annotated

from typer import Argument

import textcontrast as tc
from textcontrast.cli import options as o
from textcontrast.cli.options import MODEL, flag, given, show


def embed(
    data: Annotated[list[str], Argument(help="Tables, or .txt files with a text a line.", show_default=False)],
    out: Annotated[str, flag("A .npy or .parquet file.")],
    overwrite: Annotated[bool, flag("Replace OUT.", None, "--overwrite")] = False,
    as_json: o.Json = False,
    columns: o.DocumentColumns = None,
    encoding: o.Encoding = None,
    model: o.Model = None,
    role: Annotated[str | None, flag("query or document, to apply the model's prompt.", MODEL)] = None,
    dim: Annotated[int | None, flag("Keep this many leading dimensions.", MODEL)] = None,
    long: Annotated[str | None, flag("For over-long texts: cut (default), or mean of all windows.", MODEL)] = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
    device: o.Device = None,
) -> None:
    """Embed a file of any size. After an interruption, the same command picks up where it stopped.

    Example: textcontrast embed texts.csv --out vectors.parquet --model models/faq
    """
    flags = given(locals())
    from textcontrast.bulk import embed_file

    if result := embed_file(tc.Encoder(**o.model_flags(flags)), **flags):
        show(result, as_json)


def export(
    model: Annotated[str, Argument(help="A Hub id or a folder.", show_default=False)],
    out: Annotated[str, flag("The folder for model.onnx and tokenizer.json.")],
    overwrite: Annotated[bool, flag("Replace an earlier export in OUT.", None, "--overwrite")] = False,
    as_json: o.Json = False,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
) -> None:
    """Write one ONNX file, pooling included, and its tokenizer.

    Example: textcontrast export models/faq --out faq-onnx --precision int8
    """
    flags = o.model_flags(given(locals()))
    from textcontrast.model.checkpoint import open_checkpoint
    from textcontrast.model.export import export

    precision = flags.pop("precision", "float32")
    facts = export(open_checkpoint(**flags), out, str(precision), overwrite)
    prompts = "".join(f"\nPut {text!r} before each {role}." for role, text in facts["prompts"].items() if text)
    said = f"Wrote {out}/model.onnx, which matches the model at a cosine of {facts['checked_cosine']:.4f}.{prompts}"
    print(json.dumps(facts) if as_json else said)
