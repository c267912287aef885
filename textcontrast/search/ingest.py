"""From files and folders to an index."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textcontrast.console import counted, log, printable, progress
from textcontrast.data.documents import is_text_table, read_documents
from textcontrast.data.files import TABLE_ENDINGS, suffix_of
from textcontrast.data.parting import in_parts
from textcontrast.data.prose import PROSE_ENDINGS, read_prose
from textcontrast.data.roles import Columns
from textcontrast.data.sources import is_path
from textcontrast.errors import InputError, first_line
from textcontrast.search.records import MAX_DOCUMENT_CHARACTERS, Record, as_id, as_json, content_id

if TYPE_CHECKING:
    from textcontrast.search.index import Index

# One transaction's worth, so that an interrupted run keeps what it has done.
_BATCH_CHARACTERS = 1_000_000
_BATCH_DOCUMENTS = 8192


@dataclass
class Ingested:
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    outdated: int = 0  # what pruning would remove
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by source
    passed_over: Counter[str] = field(default_factory=Counter)  # files of other kinds in a folder, by ending

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"passed_over": dict(self.passed_over)}

    def __str__(self) -> str:
        lines = [
            f"{self.added:,} added, {self.replaced:,} replaced, {self.unchanged:,} unchanged, {self.removed:,} removed"
        ]
        if self.outdated:
            lines.append(
                f"Kept {counted(self.outdated, 'document')} that these paths no longer hold; --prune removes them."
            )
        lines += [f"Not read: {reason}" for reason in self.unreadable.values()]
        if self.passed_over:
            endings = ", ".join(ending for ending, _ in self.passed_over.most_common(8))
            lines.append(
                f"Passed over {counted(self.passed_over.total(), 'other file')} ({endings}). Name a table to add it."
            )
        return printable("\n".join(lines))


def existing(paths: Any) -> list[Path]:
    found = [Path(path).expanduser() for path in ([paths] if is_path(paths) else paths)]
    if missing := next((path for path in found if not os.path.exists(path)), None):
        raise InputError(f"{missing}: no such file or folder.")
    return found


def ingest(index: Index, paths: Any, prune: bool, columns: Columns, encoding: str | None) -> Ingested:
    roots, home = existing(paths), index.path.parent
    result, before = Ingested(), index.sources()
    seen: dict[str, int] = {}
    tally: Counter[str] = Counter()

    def records() -> Iterator[Record]:
        for path in (file for root in roots for file in _files(root, home, result)):
            source = _source(path, home)
            try:
                yield from _without_repeats(_records(path, source, columns, encoding), seen, before, home)
            except (InputError, OSError) as error:
                if roots == [path]:
                    raise
                result.unreadable[source] = first_line(error)

    with progress("Indexing", None, "passages") as bar:
        for batch in in_parts(records(), _BATCH_DOCUMENTS, _BATCH_CHARACTERS, lambda record: len(record.text)):
            tally += index.put(batch, bar)
    if not seen and not prune:
        reason = next(iter(result.unreadable.values()), f"Folders are searched for {', '.join(PROSE_ENDINGS)} files.")
        raise InputError(f"No document was found in {', '.join(map(str, roots))}. {reason}")
    result.added, result.replaced, result.unchanged = tally["added"], tally["replaced"], tally["unchanged"]
    named = {_source(root, home) for root in roots}
    gone = _gone(before, seen, named, home, result.unreadable)
    result.removed, result.outdated = (index.remove(gone), 0) if prune else (0, len(gone))
    index.maintain()
    return result


def ids_named(index: Index, names: list[str]) -> list[str]:
    """The documents that have these ids, or came from these files or folders."""
    home, sources = index.path.parent, index.sources()
    lineages = {source: _lineage(source, home) for source in set(sources.values()) if source}
    found = []
    for name in names:
        spellings = {name, _source(Path(name).expanduser(), home)} if name and name not in sources else set()
        matches = (
            [name]
            if name in sources
            else [i for i, source in sources.items() if source and lineages[source] & spellings]
        )
        if not matches:
            raise InputError(f"{index.path} has no id or source {name!r}, so nothing was removed.")
        found += matches
    return found


def _gone(
    before: dict[str, str | None], seen: Collection[str], named: set[str], home: Path, unread: Collection[str]
) -> list[str]:
    """What could not be read, or was not looked at, is not gone."""

    @cache
    def is_gone(source: str) -> bool:
        lineage = _lineage(source, home)
        looked_at = bool(lineage & named) and not any(place in unread for place in lineage)
        return looked_at and (source in named or not os.path.lexists(home / source))

    return [name for name, source in before.items() if source and name not in seen and is_gone(source)]


def _lineage(source: str, home: Path) -> set[str]:
    return {source, *(_source(folder, home) for folder in (home / source).parents)}


def _source(path: Path, home: Path) -> str:
    """Relative to the index where the file lies beside or below it, so that the two can move together."""
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    name = (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
    return name.encode(errors="backslashreplace").decode()


def _files(root: Path, home: Path, result: Ingested) -> Iterator[Path]:
    if not root.is_dir() or ((root / "state.json").exists() and (root / "dataset_info.json").exists()):
        yield root
        return

    def note(error: OSError) -> None:
        result.unreadable[_source(Path(error.filename), home)] = first_line(error)

    for folder, folders, names in os.walk(root, onerror=note):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in PROSE_ENDINGS:
                yield path
            else:
                result.passed_over[path.suffix.lower() or "no ending"] += 1


def _records(path: Path, source: str, columns: Columns, encoding: str | None) -> list[Record]:
    if path.suffix.lower() in PROSE_ENDINGS and not (path.is_file() and is_text_table(path, (), encoding)):
        text, title = read_prose(path, encoding)
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(f"{path} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. Split it up.")
        return [Record(source, source, as_json({"title": title} if title else None), text)]
    if path.is_file() and suffix_of(path) not in TABLE_ENDINGS:
        raise InputError(f"{path} is of a kind that is not read. Save it as a table, or as {', '.join(PROSE_ENDINGS)}.")
    records = []
    for document in read_documents(path, columns, encoding, metadata=True):
        text, metadata = document.text.encode(errors="replace").decode(), as_json(document.metadata)
        if not text:  # it would match every vague query
            log.info("%s: row %d has no text, and is left out", path, document.number)
        else:
            name = as_id(document.id) if document.id else content_id(text, source + metadata)
            records.append(Record(name, source, metadata, text))
    return records


def _without_repeats(
    records: list[Record], seen: dict[str, int], before: dict[str, str | None], home: Path
) -> list[Record]:
    """Two tables that both count from 1 must not replace each other's rows without a word."""
    own: dict[str, Record] = {}
    for record in records:
        if own.setdefault(record.id, record) != record:
            raise InputError(
                f"{record.source} gives the id {record.id!r} to two rows. Name a unique one with --columns id=COLUMN."
            )
        other = before.get(record.id)
        if seen.get(record.id, hash(record)) != hash(record) or (
            other not in (None, record.source) and os.path.lexists(home / str(other))
        ):
            raise InputError(
                f"{record.source}: the id {record.id!r} already belongs to a document from {other or 'another file'}. "
                "Make the ids unique, or remove that document or its file first."
            )
    fresh = [record for name, record in own.items() if name not in seen]
    seen.update((record.id, hash(record)) for record in fresh)
    return fresh
