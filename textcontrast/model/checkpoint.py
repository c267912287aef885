"""What a model folder declares, in any layout that sentence-transformers has written."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import xxhash

from textcontrast import __version__
from textcontrast.errors import InputError, first_line, require_choice
from textcontrast.model import DEFAULT_MODEL
from textcontrast.model.families import layer_names, padding_position
from textcontrast.model.hub import has_vocabulary, locate
from textcontrast.storage import write_json

Role = Literal["query", "document"] | None
ModelName = str | os.PathLike[str]

FORMAT_VERSION = 1
FACTS_FILE = "textcontrast.json"
# In the order in which several poolings are joined.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_DEFAULT_MAX_LENGTH = 512  # for a model that states no limit at all
_E5 = r"(^|[/_-])e5-(small|base|large)(?!.*instruct)"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    root: Path
    folder: Path  # the transformer's own files
    config: dict[str, Any]
    tokenizer_config: dict[str, Any]
    max_length: int
    lower_case: bool
    pooling: tuple[str, ...]
    pool_prompt: bool
    heads: tuple[Path | None, ...]  # what follows pooling: a Dense layer's folder, or None to normalise
    prompts: dict[str, str]
    default_prompt: str | None  # the name of the one that `role=None` applies
    facts: dict[str, Any]

    @property
    def unit_length(self) -> bool:
        return self.heads[-1:] == (None,)

    @property
    def layers(self) -> int | None:
        return self.config.get(layer_names(self.config)[1])

    @property
    def public_name(self) -> str:
        """A Hub id, or a folder's name without the user's path."""
        return self.root.name if Path(self.name).expanduser().is_dir() else self.name

    def prompt(self, role: Role) -> str:
        require_choice("role", role, ("query", "document", None))
        return self.prompts.get(role or self.default_prompt or "", "")


def read_json(path: Path) -> Any:
    """An absent file reads as no settings."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Restore it, or download it again.") from error


def write_facts(folder: Path, base: Checkpoint, facts: dict[str, Any]) -> None:
    """The list of files lets a later run tell our files from any that the user has added."""
    files = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    ours = {"format_version": FORMAT_VERSION, "textcontrast": __version__, "base_model": base.public_name}
    write_json(folder / FACTS_FILE, ours | facts | {"files": files})


def fingerprint(checkpoint: Checkpoint) -> str:
    """Changes with anything that changes a vector: weights, tokenizer or settings, but not the folder's place."""
    settings = [checkpoint.max_length, checkpoint.lower_case, checkpoint.pooling, checkpoint.pool_prompt]
    settings += [checkpoint.prompt("query"), checkpoint.prompt("document"), [bool(head) for head in checkpoint.heads]]
    digest = xxhash.xxh3_128(json.dumps(settings).encode())
    for folder in filter(None, (checkpoint.folder, *checkpoint.heads)):
        weights = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
        vocabulary = sorted(folder.glob("tokenizer.json")) or sorted(folder.glob("vocab.*"))
        for path in (folder / "config.json", *folder.glob("tokenizer_config.json"), *vocabulary, *weights):
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
    return digest.hexdigest()


def open_checkpoint(
    model: ModelName = DEFAULT_MODEL,
    *,
    revision: str | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
) -> Checkpoint:
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A model is named by a folder or a Hub id, not {model!r:.40}.")
    name = os.fspath(model)
    root = locate(name, revision)
    facts = read_json(root / FACTS_FILE)
    if facts.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{name} was saved by a newer textcontrast. Upgrade to open it.")
    folder, pooling_config, heads = _modules(name, root)
    config = read_json(folder / "config.json")
    tokenizer_config = read_json(folder / "tokenizer_config.json")
    _check_transformer(name, folder, config)
    settings: dict[str, Any] = next((read_json(file) for file in sorted(folder.glob("sentence_*_config.json"))), {})
    declared = read_json(root / "config_sentence_transformers.json")
    if (kind := declared.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise InputError(f"{name} is a {kind}, which does not give one dense vector a text. Choose an embedding model.")
    similarity = declared.get("similarity_fn_name") or "cosine"
    if heads[-1:] != [None] and similarity != "dot":
        if similarity != "cosine":
            raise InputError(f"{name} declares {similarity} similarity; only cosine and dot product are supported.")
        heads.append(None)
    require_choice("pooling", pooling, (*POOLING_FLAGS, None))
    return Checkpoint(
        name=name,
        root=root,
        folder=folder,
        config=config,
        tokenizer_config=tokenizer_config,
        max_length=_max_length(name, max_length, settings, config, tokenizer_config),
        lower_case=bool(settings.get("do_lower_case")),
        pooling=(pooling,) if pooling else _pooling(name, pooling_config, config),
        pool_prompt=pooling_config.get("include_prompt", True),
        heads=tuple(heads),
        prompts=_prompts("" if facts else name, declared, query_prompt, document_prompt),
        default_prompt=declared.get("default_prompt_name"),
        facts=facts,
    )


def _modules(name: str, root: Path) -> tuple[Path, dict[str, Any], list[Path | None]]:
    modules = read_json(root / "modules.json")
    if not modules:
        return root, {}, []
    kinds = [module["type"] for module in modules]
    kinds = [kind.rsplit(".")[-1] if kind.startswith("sentence_transformers.") else kind for kind in kinds]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "Normalize"}:
        raise InputError(
            f"{name} is made of {', '.join(kinds)}; only Transformer, Pooling, Dense and Normalize are supported."
        )
    folders = [root / module["path"] for module in modules]
    for kind, folder in zip(kinds, folders, strict=True):
        if kind != "Normalize" and not (folder / "config.json").exists():
            raise InputError(f"{name} is incomplete: {folder / 'config.json'} is missing.")
    heads = [folder if kind == "Dense" else None for kind, folder in zip(kinds[2:], folders[2:], strict=True)]
    return folders[0], read_json(folders[1] / "config.json"), heads


def _check_transformer(name: str, folder: Path, config: dict[str, Any]) -> None:
    if not config:
        raise InputError(f"{name} is not a model folder: it has no config.json.")
    if "AutoModel" in config.get("auto_map", {}):
        raise InputError(f"{name} needs code from its repository, which is never run. Choose a built-in architecture.")
    if not has_vocabulary(folder):
        raise InputError(f"{name} has no tokenizer files. Save the tokenizer into the same folder.")


def _max_length(
    name: str, asked: int | None, settings: dict[str, Any], config: dict[str, Any], tokenizer_config: dict[str, Any]
) -> int:
    positions = config.get("max_position_embeddings") or config.get("n_positions") or -1
    padding = padding_position(config)
    most = positions - (0 if padding is None else padding + 1) if positions > 0 else 1_000_000
    if asked is not None:
        if not 3 <= asked <= most:
            raise InputError(f"max_length must be between 3 and {most} for {name}, not {asked}.")
        return int(asked)
    length = min(settings.get("max_seq_length") or tokenizer_config.get("model_max_length") or most, most)
    return int(length) if length < 1_000_000 else _DEFAULT_MAX_LENGTH


def _pooling(name: str, declared: dict[str, Any], config: dict[str, Any]) -> tuple[str, ...]:
    modes = declared.get("pooling_mode") or [mode for mode, flag in POOLING_FLAGS.items() if declared.get(flag)]
    causal = any(kind.endswith("ForCausalLM") for kind in config.get("architectures") or ())
    modes = [modes] if isinstance(modes, str) else modes or ["lasttoken" if causal else "mean"]
    if modes != [mode for mode in POOLING_FLAGS if mode in modes]:
        raise InputError(f"{name} declares the pooling {modes}, which is not supported.")
    return tuple(modes)


def _prompts(name: str, declared: dict[str, Any], query: str | None, document: str | None) -> dict[str, str]:
    prompts = {key: text for key, text in (declared.get("prompts") or {}).items() if text is not None}
    if not any(prompts.values()) and re.search(_E5, name.lower()):  # E5 needs these, but does not declare them
        prompts |= {"query": "query: ", "document": "passage: "}
    passage = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), "")
    return prompts | {
        "query": prompts.get("query", "") if query is None else query,
        "document": passage if document is None else document,
    }
