"""The `textcontrast` command: flags and printing, and no logic."""

import sys

import typer

from textcontrast import __version__
from textcontrast.cli import embedding, learning, searching
from textcontrast.console import printable
from textcontrast.errors import InputError, TrainingError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_LEARNING = (learning.train, learning.evaluate, learning.inspect, learning.mine)
for command in (*_LEARNING, embedding.embed, embedding.export, searching.search, searching.serve):
    app.command(no_args_is_help=True)(command)
app.add_typer(searching.index, name="index")


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Fine-tune a text encoder on your own texts, and see how much better it got.

    Example: textcontrast train faq.csv --out models/faq
    """
    if version:
        print(__version__)


def main() -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' texts may not fit the terminal's encoding
    try:
        app(prog_name="textcontrast")
    except (InputError, TrainingError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
