"""Flags that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DATA, MODEL, RECIPE, SMALLER, RUNNING = "Data", "Model", "Training", "Smaller models", "Running"


def flag(text: str, panel: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, show_default=False)


Data = Annotated[
    list[str], Argument(help="Files, a BEIR folder, a saved Dataset or a Hub data set.", show_default=False)
]
Corpus = Annotated[list[str] | None, flag("More documents for the test to search among.", DATA)]
Columns = Annotated[str | None, flag("Column roles by name or number, as in anchor=Frage,positive=Antwort.", DATA)]
DocumentColumns = Annotated[str | None, flag("Column roles by name or number, as in text=body,id=sku.", DATA)]
Similar = Annotated[str | None, flag("The label of similar pairs; for scores, high or low.", DATA)]
Encoding = Annotated[str | None, flag("The files' text encoding. Default: detected.", DATA)]
Model = Annotated[str | None, flag("A Hub id or a folder. Default: sentence-transformers/all-MiniLM-L6-v2.", MODEL)]
MaxLength = Annotated[int | None, flag("Tokens read of each text. Default: the model's own limit.", MODEL)]
Pooling = Annotated[str | None, flag("mean, cls, max or lasttoken. Default: the model's own, else mean.", MODEL)]
QueryPrompt = Annotated[str | None, flag("Text put before each query. Default: the model's own.", MODEL)]
DocumentPrompt = Annotated[str | None, flag("Text put before each document. Default: the model's own.", MODEL)]
Revision = Annotated[str | None, flag("A Hub branch, tag or commit.", MODEL)]
Precision = Annotated[str | None, flag("float32 (default), or int8, which is faster.", RUNNING)]
Device = Annotated[str | None, flag("cpu, cuda or mps. Default: a GPU if there is one.", RUNNING)]
Json = Annotated[bool, flag("Print the result as one JSON object.", None, "--json")]


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set. The functions behind the commands own the defaults."""
    flags = {name: value for name, value in flags.items() if value is not None and name != "as_json"}
    for name in flags.keys() & {"data", "test", "corpus"}:  # a list of plain strings would be taken for texts
        flags[name] = flags[name][0] if len(flags[name]) == 1 else [Path(item) for item in flags[name]]
    return flags


def model_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Take out those that say which model to open, and how."""
    names = ("model", "max_length", "pooling", "query_prompt", "document_prompt", "revision", "precision", "device")
    return {name: flags.pop(name) for name in names if name in flags}


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict()) if as_json else result)
