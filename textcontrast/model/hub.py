"""From a model's name to a folder on this machine."""

import json
import os
import re
from fnmatch import fnmatch
from pathlib import Path

from textcontrast.console import log
from textcontrast.errors import InputError, first_line

VOCABULARY_FILES = ("*vocab*.txt", "merges.txt", "*.model", "*.codes")
# Never code, and never the other exports that a repository holds.
_SETTINGS = ("*.json", *VOCABULARY_FILES)
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")


def locate(name: str, revision: str | None = None) -> Path:
    """A local folder, the cached copy of a Hub model, or a fresh download, in that order."""
    folder = Path(name).expanduser()
    if os.path.isdir(folder):
        return folder.resolve()
    owner = name.split("/")[0]
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or os.path.exists(owner):
        raise InputError(f"{name}: no such model folder.")
    repositories = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    snapshots = [snapshot for repository in repositories if (snapshot := _cached(repository, revision))]
    if complete := next(filter(_has_settings, snapshots), None):
        return complete
    for repository in repositories:
        try:
            return _download(repository, revision)
        except InputError:
            raise
        except Exception as error:  # the Hub's client and its HTTP library raise many kinds
            reason = first_line(error)
    if snapshots:
        log.warning("%s: using the cached copy, which may lack its pooling settings (%s)", name, reason)
        return snapshots[0]
    raise InputError(f"{name} is not a folder, and could not be fetched from the Hugging Face Hub: {reason}")


def has_vocabulary(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def _cached(repository: str, revision: str | None) -> Path | None:
    # The cache's documented layout is read directly: the client takes longer to import than the model to load.
    from huggingface_hub.constants import HF_HUB_CACHE

    home = Path(HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    reference = home / "refs" / (revision or "main")
    snapshot = home / "snapshots" / (reference.read_text().strip() if reference.is_file() else revision or "main")
    weights = [*snapshot.rglob("model*.safetensors"), *snapshot.rglob("pytorch_model*.bin")]
    for folder in {file.parent for file in weights}:
        shards = {
            s for f in folder.glob("model.*.index.json") for s in json.loads(f.read_text())["weight_map"].values()
        }
        if has_vocabulary(folder) and all((folder / file).exists() for file in ("config.json", *shards)):
            return snapshot
    return None


def _absent_marker(snapshot: Path) -> Path:
    """Where the Hub's cache records that a repository has no modules.json."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name / "modules.json"


def _has_settings(snapshot: Path) -> bool:
    """False for a copy made by plain transformers, which leaves a model's pooling and length behind."""
    if not (snapshot / "modules.json").exists():
        return _absent_marker(snapshot).exists()
    modules = json.loads((snapshot / "modules.json").read_text())
    return all((snapshot / m["path"] / "config.json").exists() for m in modules if "Normalize" not in m["type"])


def _download(repository: str, revision: str | None) -> Path:
    from huggingface_hub import HfApi, snapshot_download

    siblings = HfApi().model_info(repository, revision=revision, timeout=20).siblings or []
    files = [s.rfilename for s in siblings if "/" not in s.rfilename or re.match(r"\d+_", s.rfilename)]
    weights = []
    for folder in {os.path.dirname(file) for file in files}:
        here = [file for file in files if os.path.dirname(file) == folder]
        safe = [file for file in here if re.search(r"(^|/)model(-\d+-of-\d+)?\.safetensors$", file)]
        weights += safe or [file for file in here if fnmatch(os.path.basename(file), "pytorch_model*.bin")]
    if not weights:
        raise InputError(f"{repository} has no safetensors or PyTorch weights. Choose another model.")
    log.info("Downloading %s", repository)
    # Weights come last, so that an interrupted download never looks complete.
    for wanted in ([file for file in files if any(fnmatch(file, pattern) for pattern in _SETTINGS)], weights):
        snapshot = Path(snapshot_download(repository, revision=revision, allow_patterns=wanted))
    if "modules.json" not in files:
        _absent_marker(snapshot).parent.mkdir(parents=True, exist_ok=True)
        _absent_marker(snapshot).touch()
    return snapshot
