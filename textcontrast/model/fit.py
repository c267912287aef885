"""Whether a model's vocabulary suits some texts."""

import re
from collections.abc import Sequence

from textcontrast.model.tokens import Tokenizer

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def vocabulary_advice(tokenizer: Tokenizer, texts: Sequence[str]) -> str | None:
    backend = tokenizer.backend
    if backend.get_vocab_size(False) > 100_000:  # already multilingual
        return None
    sample = " ".join(text[:300] for text in texts[:: max(1, len(texts) // 200)])
    pieces = tokenizer.split([f" {word}" for word in re.findall(r"[^\W\d_]{3,}", sample)])
    if len(pieces) < 20:
        return None
    unknown = {backend.token_to_id(token) for token in ("[UNK]", "<unk>")}
    # English vocabularies split up to a quarter of English words, and most words of other languages.
    broken = sum(len(word) > 1 or not unknown.isdisjoint(word) for word in pieces) / len(pieces)
    if broken < 0.45:
        return None
    return (
        f"The model's vocabulary lacks {broken:.0%} of these words. If the texts are not in its language, "
        f"a multilingual base will do better: --model {MULTILINGUAL_MODEL}"
    )
