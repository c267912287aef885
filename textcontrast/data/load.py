"""`load_examples`: any source to `Examples`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.console import log
from textcontrast.data.beir import is_beir, read_beir
from textcontrast.data.build import NoRowsError, build_examples
from textcontrast.data.documents import read_documents
from textcontrast.data.examples import Examples, concatenate, with_documents
from textcontrast.data.roles import Columns, parse_columns, wanted_names
from textcontrast.data.sources import open_splits, parts_of
from textcontrast.errors import InputError


def load_examples(
    data: Any, *, columns: Columns = None, similar: str | int | None = None, encoding: str | None = None
) -> Examples:
    """Read a file, several files, a BEIR folder, a Hub id, a Dataset, a DataFrame or a list of rows.

    `columns` names roles ("anchor=Frage,positive=Antwort"), and `similar` the label of similar pairs.
    A source's own splits come back as `.validation` and `.test`.
    """
    return Reader(columns, similar, encoding).load(data)


class Reader:
    """Reads sources with the same options, and says how it read each."""

    def __init__(self, columns: Columns = None, similar: str | int | None = None, encoding: str | None = None) -> None:
        self.wanted = parse_columns(columns)
        self.similar = None if similar is None else str(similar)
        self.encoding = encoding

    def load(self, data: Any, *, lenient: bool = False, quiet: bool = False) -> Examples:
        """`lenient` is for a second source, which need not have the columns that were named for the first."""
        if isinstance(data, Examples):
            return data
        parts = [self._splits(part, lenient) for part in parts_of(data)]
        names = [name for name in ("train", "validation", "test") if any(name in part for part in parts)]
        splits = {name: concatenate([part[name] for part in parts if name in part]) for name in names}
        for examples in () if quiet else splits.values():
            log.info(examples.describe())
        main = splits.pop(names[0])
        return replace(main, validation=splits.get("validation"), test=splits.get("test"))

    def _splits(self, source: Any, lenient: bool) -> dict[str, Examples]:
        if is_beir(source):
            return read_beir(Path(source).expanduser(), self.encoding)
        splits: dict[str, Examples] = {}
        for name, table in open_splits(source, wanted_names(self.wanted), self.encoding).items():
            wanted = self.wanted
            if splits:  # roles are chosen once, so that the splits cannot come out in different shapes
                chosen = next(iter(splits.values())).readings[0].columns
                lenient = True
                wanted = {role.replace("ignored", "ignore"): titles for role, titles in chosen.items()}
            try:
                splits[name] = build_examples(table, wanted, self.similar, lenient)
            except NoRowsError as error:
                if not splits:
                    raise
                log.info("Left out: %s", error)  # a test split whose labels are withheld
        return splits


def with_corpus(test: Examples, corpus: Any, reader: Reader) -> Examples:
    if corpus is None:
        return test
    if test.judges_pairs:
        raise InputError(f"{test.name} holds {test.kind}, which are scored without a search. Leave --corpus out.")
    if test.kind == "classes":
        labelled = reader.load(corpus, lenient=True)
        joined = concatenate([labelled, test])
        queries = joined.links["left"][len(labelled.links) :][np.isin(test.links["left"], test.queries)]
        return replace(joined, queries=queries, documents=labelled.queries, readings=test.readings)
    if isinstance(corpus, Examples):
        return with_documents(test, corpus.texts_at(corpus.documents))
    documents = read_documents(corpus, reader.wanted, reader.encoding, lenient=True)
    return with_documents(test, [document.text for document in documents if document.text])
