"""A checkpoint's weights as numpy arrays, without torch."""

import json
from pathlib import Path

import numpy as np

from textcontrast.errors import InputError

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}
_WORDS = "embeddings.word_embeddings.weight"


class Weights:
    """Tensors are mapped, which the safetensors library does not offer: unused rows of a vocabulary cost nothing."""

    def __init__(self, folder: Path) -> None:
        self._path = path = folder / "model.safetensors"
        try:
            self._bytes = np.asarray(np.memmap(path, np.uint8, "r"))
            size = int.from_bytes(self._bytes[:8].tobytes(), "little")
            entries = json.loads(self._bytes[8 : 8 + min(size, 100 << 20)].tobytes())
        except ValueError as error:
            raise InputError(f"{path} is damaged. Restore it, or download it again.") from error
        self._start = 8 + size
        # A checkpoint with a task head puts "bert." or the like in front, and old ones say gamma and beta.
        prefix = next((name.removesuffix(_WORDS) for name in entries if name.endswith(_WORDS)), "")
        self._entries = {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): entry
            for name, entry in entries.items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> np.ndarray:
        entry = self._entries.get(name)
        if entry is None or entry["dtype"] not in _TYPES:
            raise InputError(f"{self._path} lacks the weight {name}, or holds it quantised. Restore the full model.")
        start, stop = (self._start + offset for offset in entry["data_offsets"])
        if stop > len(self._bytes):
            raise InputError(f"{self._path} is cut short. Restore it, or download it again.")
        array = self._bytes[start:stop].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
        if entry["dtype"] == "BF16":
            return (array.astype(np.uint32) << 16).view(np.float32)
        return np.require(array, np.float32, "A")
