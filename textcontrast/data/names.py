"""What column names and label words mean."""

import re

# Two sentences of equal standing: a number beside them is likely to be their label.
SYMMETRIC = r"(sentence|sent|text|string|question|s)_"
_PATTERNS = {
    "anchor": r"anchors?|query|queries|questions?|q|premise|prompt"
    rf"|(query|question)text|{SYMMETRIC.replace('_', '[1a]')}",
    "positive": r"(positives?|pos)\d*|answers?|a|passages?|context|documents?|doc|response|chosen|hypothesis"
    rf"|(positive|pos)(passages?|ctxs|docs?|text)|(answer|passage)text|{SYMMETRIC.replace('_', '[2b]')}",
    "negative": r"rejected|(hard)?(negatives?|negs?)(passages?|ctxs|docs?|text)?\d*",
    "text": r"texts?|sentences?|utterance|content|body",
    "label": r"labels?|category|intent|class|(is)?(duplicate|similar|paraphrase|relevant|correct|match)",
    "score": r"scores?|similarity(score)?|relatedness(score)?|relevance",
    "title": r"title",
    "id": r"id|docid",
}
ROLES = tuple(_PATTERNS)

_YES = "1 yes y true t similar same duplicate paraphrase match positive pos relevant entailment ja wahr oui vrai si sí"
_NO = "0 -1 no n false f dissimilar different mismatch negative neg irrelevant contradiction nein falsch non faux"
_YES_WORDS, _NO_WORDS = frozenset(_YES.split()), frozenset(_NO.split())


def plain(name: object) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def role_of(name: object) -> str | None:
    if not isinstance(name, str) or len(name) > 40 or name.endswith("?"):
        return None
    return next((role for role, pattern in _PATTERNS.items() if re.fullmatch(pattern, plain(name))), None)


def is_symmetric(name: str) -> bool:
    return bool(re.fullmatch(f"premise|{SYMMETRIC.replace('_', '[1a]')}", plain(name)))


def to_number(text: str) -> float | None:
    """The value of `2.5` or `2,5`; None for anything that is not a plain, finite number."""
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        return float(text.replace(",", "."))
    return None


def label_key(label: str) -> str:
    """One spelling for labels that differ in letter case or spacing, or as `1` and `1.0` do."""
    return re.sub(r"^(-?\d+)([.,]0+|([.,]0+)?e\+?0+)$", r"\1", " ".join(label.casefold().split()))


def is_missing(judgement: str) -> bool:
    """For a pair's label or score. In a column of texts, these words are texts."""
    return judgement.casefold() in ("", "na", "n/a", "#n/a", "nan", "null")


def means_similar(key: str) -> bool | None:
    """Whether a pair's label says "similar"; None for a word that we do not know."""
    if key in _YES_WORDS:
        return True
    if key in _NO_WORDS or re.sub(r"^no[tn]?[-_ ]?", "", key) in _YES_WORDS:
        return False
    return None
