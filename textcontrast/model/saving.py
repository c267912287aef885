"""Writing a model in the layout that sentence-transformers 2 to 6 and the common inference servers read."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from textcontrast.errors import first_line
from textcontrast.model.checkpoint import POOLING_FLAGS
from textcontrast.model.hub import VOCABULARY_FILES
from textcontrast.model.network import Dense, Network
from textcontrast.model.tokens import load_backend
from textcontrast.storage import write_json

_TOKENIZER_FILES = ("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "vocab.json", *VOCABULARY_FILES)

_CARD = """---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
tags:
- sentence-transformers
- feature-extraction
- textcontrast
{base_line}---

# {base}, fine-tuned

Tuned with textcontrast. It reads up to {max_length} tokens and uses {pooling} pooling.
The base model's licence applies.

```python
import textcontrast as tc

encoder = tc.Encoder("path/to/this/folder")
queries = encoder.encode(["a question"], role="query")
documents = encoder.encode(["its answer"], role="document")
```

`SentenceTransformer("path/to/this/folder")` gives the same vectors from `encode_query` and `encode_document`.
`textcontrast.json` lists the training settings.
"""


def save_tensors(tensors: dict[str, torch.Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    seen: set[int] = set()
    own = {}
    for name, tensor in tensors.items():  # safetensors refuses tied weights
        tensor = tensor.detach().cpu().contiguous()
        own[name] = tensor.clone() if tensor.data_ptr() in seen else tensor
        seen.add(tensor.data_ptr())
    try:
        save_file(own, path, {"format": "pt", **(metadata or {})})
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {first_line(error)}") from error


def save_model(network: Network, folder: Path) -> None:
    """Everything but `textcontrast.json`, which `write_facts` adds."""
    checkpoint = network.checkpoint
    folder.mkdir(parents=True)
    _save_transformer(network, folder)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    # Older releases reject the keys that they do not know, so those stand only where needed.
    pooling: dict[str, Any] = {"word_embedding_dimension": network.transformer.config.hidden_size}
    for index, (mode, flag) in enumerate(POOLING_FLAGS.items()):
        pooling |= {flag: mode in checkpoint.pooling} if index < 4 or mode in checkpoint.pooling else {}
    write_json(
        folder / "1_Pooling/config.json", pooling | ({} if checkpoint.pool_prompt else {"include_prompt": False})
    )
    for index, head in enumerate(network.heads, 2):
        modules.append((f"{index}_{type(head).__name__}", type(head).__name__))
        (place := folder / modules[-1][0]).mkdir()
        if isinstance(head, Dense):
            known = ("in_features", "out_features", "bias", "activation_function")
            write_json(place / "config.json", {key: head.config[key] for key in known if key in head.config})
            save_tensors(head.state_dict(), place / "model.safetensors")
    entries = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate(modules)
    ]
    write_json(folder / "modules.json", entries)
    settings = {"max_seq_length": checkpoint.max_length, "do_lower_case": checkpoint.lower_case}
    write_json(folder / "sentence_bert_config.json", settings)
    declared = {
        "prompts": checkpoint.prompts,
        "default_prompt_name": checkpoint.default_prompt,
        "similarity_fn_name": "cosine",
    }
    write_json(folder / "config_sentence_transformers.json", declared)
    base = checkpoint.public_name
    card = _CARD.format(
        base=base,
        base_line=f"base_model: {base}\n" if "/" in base else "",
        max_length=checkpoint.max_length,
        pooling=" and ".join(checkpoint.pooling),
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
    for weights in folder.rglob("*.safetensors"):  # safetensors makes its files private, which a server cannot read
        shutil.copymode(folder / "README.md", weights)


def _save_transformer(network: Network, folder: Path) -> None:
    """The base's own config and tokenizer files are kept: those that transformers 5 writes can fail in version 4."""
    checkpoint = network.checkpoint
    save_tensors(network.transformer.state_dict(), folder / "model.safetensors")
    config = checkpoint.config | {"architectures": [type(network.transformer).__name__]}
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
    write_json(folder / "config.json", config)
    write_json(
        folder / "tokenizer_config.json", checkpoint.tokenizer_config | {"model_max_length": checkpoint.max_length}
    )
    for file in {file for pattern in _TOKENIZER_FILES for file in checkpoint.folder.glob(pattern)}:
        shutil.copyfile(file, folder / file.name)
    if not (folder / "tokenizer.json").exists():
        load_backend(checkpoint).save(str(folder / "tokenizer.json"))
