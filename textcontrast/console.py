"""Notes and progress, both on standard error. Raise the `textcontrast` logger's level to silence them."""

import logging
import re
import sys
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text with its terminal control codes shown, not obeyed."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    size, unit = (1, "second") if seconds < 90 else (60, "minute") if seconds < 7200 else (3600, "hour")
    return counted(max(1, round(seconds / size)), unit)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        # The stream is looked up at each call, because notebooks and test runners replace it.
        tqdm.write(printable(record.getMessage()), file=sys.stderr)


log = logging.getLogger("textcontrast")
log.addHandler(_Stderr())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


def progress(description: str, total: int | None, unit: str, initial: int = 0, delay: float = 2.0) -> Any:
    """A bar that appears only once the work has lasted `delay` seconds."""
    from tqdm import tqdm

    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        disable=not log.isEnabledFor(logging.INFO),
    )
