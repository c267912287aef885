"""The commands that read examples."""

from typing import Annotated

import textcontrast as tc
from textcontrast.cli import options as o
from textcontrast.cli.options import DATA, MODEL, RECIPE, RUNNING, SMALLER, flag, given, show


def train(
    data: o.Data,
    out: Annotated[str, flag("The folder for the tuned model. Reports go beside it, in OUT.run.")],
    overwrite: Annotated[bool, flag("Replace a model that an earlier run saved in OUT.", None, "--overwrite")] = False,
    resume: Annotated[bool, flag("Go on from an interrupted run's checkpoint.", None, "--resume")] = False,
    as_json: o.Json = False,
    test: Annotated[list[str] | None, flag("Test on this data, in place of a held-out part.", DATA)] = None,
    corpus: o.Corpus = None,
    holdout: Annotated[float | None, flag("Share kept for the test. Default: 0.2, up to 2,000 anchors.", DATA)] = None,
    split_by: Annotated[str | None, flag("Hold out anchors (default) or whole documents.", DATA)] = None,
    columns: o.Columns = None,
    similar: o.Similar = None,
    encoding: o.Encoding = None,
    model: o.Model = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    loss: Annotated[str | None, flag("mnrl, triplet, contrastive or cosent. Default: by the data.", RECIPE)] = None,
    epochs: Annotated[int | None, flag("Passes over the data. Default: by its size.", RECIPE)] = None,
    batch_size: Annotated[int | None, flag("Anchors a step; any size fits in memory.", RECIPE)] = None,
    learning_rate: Annotated[
        float | None, flag("The peak rate. Default: by the model's size.", RECIPE, "--learning-rate", "--lr")
    ] = None,
    seed: Annotated[int | None, flag("For the split, the order and dropout. Default: 0.", RECIPE)] = None,
    mine: Annotated[int | None, flag("Hard negatives to find for each pair. Default: none.", RECIPE)] = None,
    max_drift: Annotated[float | None, flag("The bound on lost general ability; 1 lifts it.", RECIPE)] = None,
    blend: Annotated[float | None, flag("Keep the last step, at this share against the base.", RECIPE)] = None,
    dims: Annotated[str | None, flag("Also train shorter vectors, as in 256,128,64.", SMALLER)] = None,
    layers: Annotated[int | None, flag("Distil the tuned model into one with this many layers.", SMALLER)] = None,
    scale: Annotated[float | None, flag("For mnrl and cosent. Default: 20.", RECIPE)] = None,
    margin: Annotated[float | None, flag("Default: 0.2 for triplet, 0.5 for contrastive.", RECIPE)] = None,
    distance: Annotated[str | None, flag("cosine (default) or euclidean, for triplet and contrastive.", RECIPE)] = None,
    negatives: Annotated[str | None, flag("For triplet, from the batch: semi-hard, hardest or all.", RECIPE)] = None,
    warmup: Annotated[float | None, flag("Share of the steps in which the rate rises. Default: 0.1.", RECIPE)] = None,
    weight_decay: Annotated[float | None, flag("Default: 0.01.", RECIPE)] = None,
    dropout: Annotated[bool, flag("Apply the model's dropout.", RECIPE, "--dropout")] = False,
    device: o.Device = None,
    precision: Annotated[str | None, flag("auto (default), float32, bfloat16 or float16.", RUNNING)] = None,
    memory: Annotated[str | None, flag("The most that the process may use, as in 3GB.", RUNNING)] = None,
    checkpoint_minutes: Annotated[float | None, flag("Time between checkpoints. Default: 5.", RUNNING)] = None,
) -> None:
    """Fine-tune a model, save it, and say whether it got better.

    Example: textcontrast train faq.csv --out models/faq
    """
    run = tc.train(**given(locals()))
    if run.report.training:  # under torchrun, only the first process has the report
        show(run.report, as_json)


def evaluate(
    data: o.Data,
    as_json: o.Json = False,
    report: Annotated[str | None, flag("Write the full report to this HTML file.")] = None,
    mode: Annotated[str | None, flag("hybrid also scores each model fused with BM25.")] = None,
    corpus: o.Corpus = None,
    columns: o.Columns = None,
    similar: o.Similar = None,
    encoding: o.Encoding = None,
    models: Annotated[list[str] | None, flag("A Hub id or a folder; repeat it to compare.", MODEL, "--model")] = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
    device: o.Device = None,
) -> None:
    """Compare models, and BM25, on one test set.

    Example: textcontrast evaluate test.csv --model sentence-transformers/all-MiniLM-L6-v2 --model models/faq
    """
    show(tc.evaluate(**given(locals())), as_json)


def mine(
    data: o.Data,
    out: Annotated[str, flag("The file to write: .jsonl, .parquet or .csv.")],
    negatives: Annotated[int | None, flag("How many to find for each pair. Default: 3.")] = None,
    overwrite: Annotated[bool, flag("Replace OUT.", None, "--overwrite")] = False,
    as_json: o.Json = False,
    corpus: Annotated[list[str] | None, flag("More documents to find negatives among.", DATA)] = None,
    columns: o.Columns = None,
    similar: o.Similar = None,
    encoding: o.Encoding = None,
    model: o.Model = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
    device: o.Device = None,
) -> None:
    """Add hard negatives to pairs: texts that look like the answer, and are not.

    Example: textcontrast mine faq.csv --out triplets.jsonl
    """
    flags = given(locals())
    encoder = tc.Encoder(**o.model_flags(flags))
    show(tc.mine(model=encoder, **flags), as_json)


def inspect(
    data: o.Data,
    as_json: o.Json = False,
    columns: o.Columns = None,
    similar: o.Similar = None,
    encoding: o.Encoding = None,
    model: o.Model = None,
    max_length: o.MaxLength = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
) -> None:
    """Show how data is read: its shape, columns, duplicates, conflicts and lengths.

    Example: textcontrast inspect faq.csv
    """
    flags = given(locals())
    from textcontrast.data.load import Reader
    from textcontrast.evaluation.inspection import inspect_examples
    from textcontrast.model.checkpoint import open_checkpoint

    examples = Reader(columns, similar, encoding).load(flags["data"], quiet=True)
    show(inspect_examples(examples, open_checkpoint(**o.model_flags(flags))), as_json)
