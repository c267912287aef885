"""Which column plays which role: by the user's word, then by name, then by content and position."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from textcontrast.data.column import Column
from textcontrast.data.names import ROLES, is_missing, is_symmetric, label_key, means_similar, plain, role_of
from textcontrast.data.table import Table, as_texts
from textcontrast.errors import InputError

Columns = str | Mapping[str, Any] | None  # "anchor=Frage,positive=Antwort", or the same as a dict
Wanted = dict[str, list[str]]
Roles = dict[str, list[int]]


def parse_columns(columns: Columns) -> Wanted:
    if isinstance(columns, str):
        items = [item.partition("=")[::2] for item in re.split(r",(?=\s*\w+\s*=)", columns)]
    elif not isinstance(columns, Mapping | None):
        raise InputError(f"columns maps roles to columns, as in {{'anchor': 'Frage'}}; got {columns!r}.")
    else:
        given = (columns or {}).items()
        items = [(role, n) for role, names in given for n in (names if isinstance(names, list | tuple) else [names])]
    wanted: Wanted = {}
    for role, name in items:
        if plain(role) not in (*ROLES, "ignore") or not str(name).strip():
            raise InputError(
                f"--columns takes ROLE=COLUMN,... with the roles {', '.join(ROLES)}, ignore; got {columns!r}."
            )
        wanted.setdefault(plain(role), []).append(str(name).strip())
    return wanted


def wanted_names(wanted: Wanted) -> set[str]:
    return {plain(name) for names in wanted.values() for name in names if not name.isdigit()} - {""}


class _Chooser:
    def __init__(self, table: Table, cells: Sequence[Sequence[Any]], wanted: Wanted, lenient: bool) -> None:
        self.table = table
        names = chain(table.header, repeat(""))
        self.columns = [Column(index, next(names), column) for index, column in enumerate(cells)]
        self.roles: dict[str, list[Column]] = {}
        for role, titles in wanted.items():
            for name in titles:
                if found := self.find(name):
                    self.roles.setdefault(role, []).append(found)
                elif not lenient:
                    raise self.error(f"there is no column {name!r}", "ROLE=COLUMN")
        self.given = set(self.roles)

    def find(self, name: str) -> Column | None:
        matches = [c for c in self.columns if c.name == name]
        matches += [c for c in self.columns if plain(name) and plain(c.name) == plain(name)]
        matches += [c for c in self.columns if name == str(c.index + 1)]
        return matches[0] if matches else None

    def error(self, problem: str, *flags: str) -> InputError:
        shown = ", ".join(f"{c} ({c.sample[0][:30]!r})" if c.sample else f"{c} (empty)" for c in self.columns[:20])
        cures = " or ".join(f'--columns "{flag}"' for flag in flags)
        return InputError(f"{self.table.name}: {problem}. The columns are {shown}. Say which is which, as in {cures}.")

    @property
    def free(self) -> list[Column]:
        taken = {column.index for columns in self.roles.values() for column in columns}
        return [column for column in self.columns if column.index not in taken and column.sample]

    def named(self, role: str) -> list[Column]:
        return [column for column in self.free if role_of(column.name) == role]

    def take_named(self, role: str) -> None:
        """Give a role to the column named for it. The name `a` counts only beside an anchor."""
        matches = self.named(role)
        if role in self.roles or not matches:
            return
        if role == "positive" and "anchor" not in self.roles:
            matches = [column for column in matches if plain(column.name) != "a"]
        if role not in ("positive", "negative") or not all(re.match("pos|neg|hard", plain(c.name)) for c in matches):
            matches = [column for column in matches if plain(column.name) == role] or matches
            if len(matches) > 1:
                raise self.error(f"more than one column could be the {role}", *(f"{role}={c}" for c in matches))
        if matches:
            self.roles[role] = matches

    def other_texts(self) -> list[Column]:
        """Unclaimed columns that read like sentences."""
        return [c for c in self.free if role_of(c.name) == "text" or (c.prose and role_of(c.name) is None)]

    def for_examples(self) -> None:
        roles = self.roles
        if "text" in self.given and "anchor" not in self.given:
            return self.take_class()
        for role in ("anchor", "positive", "negative"):
            self.take_named(role)
        missing = [role for role in ("anchor", "positive") if role not in roles]
        texts = self.texts_for(missing)
        if len(missing) == 2 and len(texts) == 3 and not self.table.header:
            missing.append("negative")
        if missing and len(texts) > len(missing):
            wordiest = sorted(sorted(texts, key=lambda c: -c.words)[: len(missing)], key=lambda c: c.index)
            flag = ",".join(f"{role}={column}" for role, column in zip(missing, wordiest, strict=True))
            raise self.error("it is not clear which texts belong together", flag)
        if len(texts) < len(missing):
            self.take_lone_text(texts)
            return self.take_class()
        for role, column in zip(missing, texts, strict=False):
            roles[role] = [column]
        if "negative" not in roles and not {"label", "score"} & self.given:
            self.take_judgement(unnamed=len(missing) == 2 or is_symmetric(roles["anchor"][0].name))

    def texts_for(self, missing: list[str]) -> list[Column]:
        """The columns that could fill the roles which no name has filled."""
        texts = self.other_texts()
        if "label" in self.roles or self.named("label"):
            return self.named("text") if len(missing) == 2 and len(self.named("text")) == 1 else texts
        # Single words and codes are texts too, when there is nothing else.
        rest = [c for c in self.free if not (c.numeric or c.bookkeeping or c.category or role_of(c.name))]
        return rest if len(texts) < len(missing) == len(rest) else texts

    def take_lone_text(self, texts: list[Column]) -> None:
        lone = self.roles.pop("anchor", None) or self.roles.pop("positive", None) or texts
        if not lone:
            raise self.error("no column holds texts", "anchor=COLUMN,positive=COLUMN")
        hollow = [c for c in self.columns if not c.sample and role_of(c.name) in ("anchor", "positive")]
        if hollow or (is_symmetric(lone[0].name) and "label" not in self.given):
            problem = f"the column {hollow[0]} is empty" if hollow else f"{lone[0]} has no second text beside it"
            raise self.error(problem, "anchor=COLUMN,positive=COLUMN", "text=COLUMN,label=COLUMN")
        self.roles["text"] = lone[:1]

    def take_class(self) -> None:
        self.take_named("label")
        if "label" in self.roles:
            return
        text = self.roles["text"][0]
        labels = [c for c in self.free if c.category and len(c.values) > 1 and not c.bookkeeping and not c.fractional]
        if len(labels) > 1:
            raise self.error("it is not clear which is the label", *(f"text={text},label={c}" for c in labels))
        if not labels:
            raise InputError(
                f"{self.table.name} holds texts, but nothing that says which belong together. Training needs pairs "
                "(a question and its answer) or a label for each text. Take pairs from tickets or search logs, or "
                "have a language model write a few questions for each document; a few hundred are enough to start. "
                f"If two of its columns ({', '.join(map(str, self.columns[:20]))}) do belong together, name them with "
                '--columns "anchor=COLUMN,positive=COLUMN".'
            )
        self.roles["label"] = labels

    def take_judgement(self, unnamed: bool) -> None:
        """Find the score or two-valued label of a pair. `unnamed` lets a column of any name be that."""
        if any(len(column.values) > 1 for column in self.named("score")):
            return self.take_named("score")
        candidates = [column for column in self.named("label") if plain(column.name) not in ("category", "intent")]
        if unnamed and not any(c.yes_no or c.rating for c in candidates):
            candidates += [c for c in self.free if (c.yes_no or c.rating) and not (c.bookkeeping or role_of(c.name))]
        if not candidates and not self.table.header:  # repeated whole numbers, which no id would be
            candidates = [c for c in self.free if c.numeric and len(c.values) < len(c.sample)]
        found = [(role, column) for column in candidates if (role := self.judgement_in(column, unnamed))]
        if sum(column.fractional for _, column in found) == 1:
            found = [(role, column) for role, column in found if column.fractional]
        if len(found) > 1:
            raise self.error("more than one column could judge the pairs", *(f"{role}={c}" for role, c in found))
        self.roles.update((role, [column]) for role, column in found)

    def judgement_in(self, column: Column, unnamed: bool) -> str | None:
        """None for a category, which beside a pair is no judgement."""
        values = {label_key(text) for cell in column.cells for text in as_texts(cell) if not is_missing(text)}
        verdicts = [means_similar(value) for value in values]
        if verdicts in ([], [True]):
            return None
        flags = [f"{role}={column}" for role in ("score", "label", "ignore")]
        shorter, longer = sorted(self.roles[role][0].words for role in ("anchor", "positive"))
        if column.name and not role_of(column.name) and longer > 2 * shorter:  # as a price beside a name and its text
            raise self.error(f"it is not clear whether {column} judges the pairs", *flags)
        if column.yes_no:
            return "label"
        if column.fractional or (column.rating and role_of(column.name) != "label"):
            return "score"
        if len(values) == 2 or None not in verdicts:
            return "label"
        symmetric = is_symmetric(self.roles["anchor"][0].name)
        if (unnamed or len(values) <= 6) if column.numeric else (symmetric or any(v is not None for v in verdicts)):
            listed = ", ".join(sorted(values)[:6])
            raise self.error(f"{column} holds {listed[:100]}, and could be a grade, a label or a category", *flags)
        return None

    def for_documents(self) -> None:
        for role in ("text", "id", "title"):
            self.take_named(role)
        if "text" not in self.roles:
            texts = self.roles.get("positive") or self.named("positive") or self.named("anchor") or self.other_texts()
            texts = texts or self.roles.pop("title", []) or self.free or self.columns
            if len(texts) != 1:
                raise self.error("it is not clear which column holds the texts", *(f"text={c}" for c in texts[:5]))
            self.roles["text"] = texts


def choose_roles(
    table: Table, cells: Sequence[Sequence[Any]], wanted: Wanted, *, documents: bool = False, lenient: bool = False
) -> Roles:
    """Column numbers by role. `cells` holds the table column by column; `lenient` passes over absent `wanted` ones."""
    chooser = _Chooser(table, cells, wanted, lenient)
    if documents:
        chooser.for_documents()
    else:
        chooser.for_examples()
    for role, columns in chooser.roles.items():
        if len(columns) > 1 and role not in ("positive", "negative", "ignore"):
            raise chooser.error(f"only one column can be the {role}", f"{role}={columns[0]}")
    return {role: [column.index for column in chooser.roles[role]] for role in ROLES if role in chooser.roles}


def describe_roles(table: Table, roles: Roles) -> dict[str, list[str]]:
    def name(index: int) -> str:
        return table.header[index] if index < len(table.header) and table.header[index] else f"column {index + 1}"

    described = {role: [name(index) for index in indexes] for role, indexes in roles.items()}
    used = {index for indexes in roles.values() for index in indexes}
    ignored = [title for index, title in enumerate(table.header) if title and index not in used]
    return described | ({"ignored": ignored} if ignored else {})
