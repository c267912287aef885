"""Writing pairs with their negatives, in forms that our readers take back unchanged."""

import csv
import json
from pathlib import Path
from typing import Any

Row = tuple[str, str, list[str]]


def _records(rows: list[Row]) -> list[dict[str, Any]]:
    return [dict(zip(("anchor", "positive", "negatives"), row, strict=True)) for row in rows]


def _write_lines(path: Path, rows: list[Row]) -> None:
    # A lone surrogate comes out as its JSON escape.
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in _records(rows))


def _write_parquet(path: Path, rows: list[Row]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.Table.from_pylist(_records(rows)), path)


def _write_csv(path: Path, rows: list[Row]) -> None:
    """A spreadsheet runs a cell that opens like a formula. After a space, which our readers drop, it is text."""
    width = max((len(others) for _, _, others in rows), default=0)
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["anchor", "positive", *(f"negative_{number + 1}" for number in range(width))])
        for anchor, positive, others in rows:
            cells = [anchor, positive, *others, *[""] * (width - len(others))]
            writer.writerow(f" {cell}" if cell.startswith(("=", "+", "-", "@")) else cell for cell in cells)


WRITERS = {".jsonl": _write_lines, ".parquet": _write_parquet, ".csv": _write_csv}
