"""The commands that keep and search an index."""

import json
import textwrap
from typing import Annotated, Any

from typer import Argument, Option, Typer

import textcontrast as tc
from textcontrast.cli import options as o
from textcontrast.cli.options import MODEL, flag, given, show
from textcontrast.console import counted, log, printable
from textcontrast.errors import InputError
from textcontrast.model import DEFAULT_MODEL

index = Typer(no_args_is_help=True, help="Keep a search index.\n\nExample: textcontrast index add docs.index ./docs")

IndexFile = Annotated[str, Argument(metavar="INDEX", help="The index file.", show_default=False)]
Moved = Annotated[str | None, flag("Where the index's model is now, if it has moved.")]
Mode = Annotated[str, Option(help="semantic, or hybrid to match keywords too.")]
Split = Annotated[bool | None, flag("Split long documents into passages. Default: yes.", MODEL, "--split/--no-split")]


@index.command(no_args_is_help=True)
def add(
    path: IndexFile,
    files: Annotated[list[str], Argument(help="Tables, documents, and folders of documents.", show_default=False)],
    prune: Annotated[bool, flag("Drop documents that these paths no longer hold.", None, "--prune")] = False,
    as_json: o.Json = False,
    columns: o.DocumentColumns = None,
    encoding: o.Encoding = None,
    model: o.Model = None,
    split: Split = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
    device: o.Device = None,
) -> None:
    """Add or update documents. Only what has changed is embedded.

    Example: textcontrast index add docs.index ./docs --model models/faq
    """
    flags = o.model_flags(given(locals()))
    from pathlib import Path

    from textcontrast.search.ingest import existing
    from textcontrast.search.store import is_blank

    paths = existing(files)
    if is_blank(Path(path).expanduser()):
        flags.setdefault("model", DEFAULT_MODEL)
    with tc.Index(path, split=split, **flags) as opened:
        show(opened.add_files(paths, prune=prune, columns=columns, encoding=encoding), as_json)


@index.command(no_args_is_help=True)
def remove(
    path: IndexFile,
    ids: Annotated[list[str], Argument(help="Ids, files or folders.", show_default=False)],
    as_json: o.Json = False,
) -> None:
    """Remove documents by id, or all that came from a file or folder.

    Example: textcontrast index remove docs.index docs/old.md
    """
    from textcontrast.search.ingest import ids_named

    with tc.Index(path) as opened:
        count = opened.remove(ids_named(opened, ids))
    print(json.dumps({"removed": count}) if as_json else f"Removed {counted(count, 'document')}")


@index.command(no_args_is_help=True)
def info(path: IndexFile, as_json: o.Json = False) -> None:
    """Show an index's size, model and kind of search.

    Example: textcontrast index info docs.index
    """
    with tc.Index(path) as opened:
        _show_info(opened.info(), as_json)


@index.command(no_args_is_help=True)
def reembed(
    path: IndexFile,
    model: Annotated[str, flag("A Hub id or a folder.", MODEL)],
    as_json: o.Json = False,
    split: Split = None,
    max_length: o.MaxLength = None,
    pooling: o.Pooling = None,
    query_prompt: o.QueryPrompt = None,
    document_prompt: o.DocumentPrompt = None,
    revision: o.Revision = None,
    precision: o.Precision = None,
    device: o.Device = None,
) -> None:
    """Embed all of an index's documents with another model.

    Example: textcontrast index reembed docs.index --model models/faq
    """
    flags = o.model_flags(given(locals()))
    with tc.Index(path) as opened:
        opened.reembed(tc.Encoder(**flags), split=split)
        _show_info(opened.info(), as_json)


def _show_info(facts: dict[str, Any], as_json: bool) -> None:
    lines = (f"{name:12} {', '.join(value) if name == 'fields' else value}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else printable("\n".join(lines)))


def search(
    path: IndexFile,
    query: Annotated[list[str], Argument(help="What to look for.", show_default=False)],
    k: Annotated[int, Option("--k", "-k", help="How many documents to show.")] = 10,
    where: Annotated[list[str] | None, flag("A filter such as lang=en or 'year>=2020'; repeat it to combine.")] = None,
    mode: Mode = "semantic",
    model: Moved = None,
    as_json: o.Json = False,
) -> None:
    """Search an index.

    Example: textcontrast search docs.index "my card was stolen" -k 3
    """
    from textcontrast.search.filters import parse_conditions

    settings: dict[str, Any] = {"k": k, "where": parse_conditions(where or []), "mode": mode}
    with tc.Index(path, model, device="cpu") as opened:  # starting a GPU takes longer than one query
        hits = opened.search(" ".join(query), **settings)
        if not hits and where:
            fields = ", ".join(opened.info()["fields"]) or "none"
            advice = f"Filters mind letter case, and take one --where each. The index's fields: {fields}."
            log.info(printable(f"No document matches. {advice}"))
        elif not hits:
            log.info("The index is empty.")
    if as_json:
        print(json.dumps({"hits": [hit.brief() for hit in hits]}))
        return
    for hit in hits:
        names = dict.fromkeys(filter(None, (hit.id, hit.source)))
        passage = textwrap.fill(
            " ".join(hit.passage.split()), 100, initial_indent=" " * 7, subsequent_indent=" " * 7, max_lines=4
        )
        print(printable(f"{hit.score:5.3f}  {' '.join(' from '.join(names).split())}\n{passage}\n"))


def serve(
    paths: Annotated[
        list[str], Argument(metavar="INDEX...", help="Two or more are shown side by side.", show_default=False)
    ],
    host: Annotated[str, Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free one.")] = 8000,
    api_key: Annotated[
        str | None, Option(envvar="TEXTCONTRAST_API_KEY", help="Required of every client.", show_default=False)
    ] = None,
    mode: Mode = "semantic",
    models: Annotated[list[str] | None, flag("Where each index's model is now, if moved.", None, "--model")] = None,
    device: o.Device = None,
) -> None:
    """Serve a search page, a JSON search API and OpenAI-style embeddings.

    Example: textcontrast serve base.index tuned.index
    """
    try:
        from textcontrast.search.server.app import serve
    except ModuleNotFoundError as error:
        raise InputError(f"Serving needs {error.name}. Install the serve extra: pip install '.[serve]'") from error
    if models and len(models) != len(paths):
        raise InputError("Give --model once for each index, in the same order.")
    settings: dict[str, Any] = {"host": host, "port": port, "api_key": api_key, "mode": mode}
    serve([tc.Index(path, models[n] if models else None, device=device) for n, path in enumerate(paths)], **settings)
