"""A checkpoint as a torch module: the transformer, pooling, and the layers after it."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from textcontrast.console import log
from textcontrast.errors import InputError, first_line
from textcontrast.machine import cores
from textcontrast.model.checkpoint import Checkpoint, read_json
from textcontrast.model.families import family_of, layer_names
from textcontrast.model.packed import PackedEncoder, to_device
from textcontrast.model.tokens import Block


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used: {first_line(error)}") from error


class Dense(nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.config = config = read_json(folder / "config.json")
        activation = config.get("activation_function", "torch.nn.Tanh")
        if not activation.startswith("torch.nn.") or config.get("use_residual"):
            raise InputError(f"{folder} is not a plain linear layer with one of torch's activations.")
        self.linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
        self.activation = getattr(nn, activation.rsplit(".")[-1])()
        safe, pickled = folder / "model.safetensors", folder / "pytorch_model.bin"
        if not safe.exists() and not pickled.exists():
            raise InputError(f"{folder} is incomplete: it has no weights.")
        self.load_state_dict(load_file(safe) if safe.exists() else torch.load(pickled, "cpu", weights_only=True))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.activation(self.linear(vectors))


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=-1)


class Network(nn.Module):
    """Weights are float32 whatever the checkpoint holds; `autocast` is the type that the matrix products use."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, autocast: torch.dtype | None = None) -> None:
        super().__init__()
        torch.set_num_threads(min(torch.get_num_threads(), cores()))  # torch does not see container limits
        self.checkpoint, self.device, self.autocast = checkpoint, device, autocast
        self.transformer = _load_transformer(checkpoint)
        self.heads = nn.Sequential(*(Dense(folder) if folder else Normalize() for folder in checkpoint.heads))
        self.to(device).eval()
        dense = [head.linear.out_features for head in self.heads if isinstance(head, Dense)]
        self.dimension: int = dense[-1] if dense else self.transformer.config.hidden_size * len(checkpoint.pooling)
        family = family_of(checkpoint.config)
        self.packed = PackedEncoder(self.transformer, family, autocast) if family else None
        if family and device.type != "cpu" and (family.relative_bias or not self._packed_kernel_agrees()):
            self.packed = None

    @property
    def padding(self) -> float:
        """How much longer than its shortest text a block's longest may be."""
        return 1e6 if self.packed else 0.25 if self.device.type == "cpu" else 1.0

    @property
    def block_tokens(self) -> int:
        """How many tokens to embed at once."""
        return 1024 if self.device.type == "cpu" else 16384

    def keep_layers(self, kept: list[int]) -> None:
        """Drop the other layers. Only for the families that we know."""
        stack, depth = layer_names(self.checkpoint.config)
        owner = self.transformer.get_submodule(stack)
        owner.layer = nn.ModuleList(owner.layer[number] for number in kept)
        setattr(self.transformer.config, depth, len(kept))
        self.checkpoint = replace(self.checkpoint, config=self.checkpoint.config | {depth: len(kept)})
        if self.packed and (family := family_of(self.checkpoint.config)):
            self.packed = PackedEncoder(self.transformer, family, self.autocast)

    def trained_parameters(self) -> list[nn.Parameter]:
        """All but BERT's pooler, which sentence vectors never pass through."""
        return [parameter for name, parameter in self.named_parameters() if ".pooler." not in name]

    def forget_weights(self) -> None:
        """To be called once the parameters have changed."""
        if self.packed:
            self.packed.forget_weights()

    def forward(self, block: Block) -> Tensor:
        return self._vectors(self.packed(block) if self.packed else self._padded(block), block)

    def _padded(self, block: Block) -> Tensor:
        model = self.transformer.get_encoder() if self.transformer.config.is_encoder_decoder else self.transformer
        mask = (np.arange(block.ids.shape[1]) < block.lengths[:, None]).astype(np.int64)
        with torch.autocast(self.device.type, self.autocast) if self.autocast else nullcontext():
            hidden = model(input_ids=to_device(block.ids, self.device), attention_mask=to_device(mask, self.device))[0]
        return hidden.to(torch.promote_types(hidden.dtype, torch.float32))

    def _vectors(self, hidden: Tensor, block: Block) -> Tensor:
        steps = np.arange(block.ids.shape[1])
        pooled = (steps < block.lengths[:, None]) & (steps >= block.unpooled[:, None])
        return self.heads(torch.cat([_pool(mode, hidden, pooled) for mode in self.checkpoint.pooling], dim=1))

    @torch.no_grad()
    def _packed_kernel_agrees(self) -> bool:
        """The GPU's variable-length kernel is used only once it has matched the stock forward pass."""
        if self.device.type != "cuda" or self.autocast is None:
            return False
        probe = Block(np.arange(5, 29).reshape(3, 8), np.array([2, 5, 8]), np.zeros(3, np.int64))
        try:
            return bool(
                functional.cosine_similarity(self(probe), self._vectors(self._padded(probe), probe)).min() > 0.999
            )
        except (RuntimeError, ImportError, TypeError) as error:
            log.debug("No variable-length attention: %s", first_line(error))
            return False


def _pool(mode: str, hidden: Tensor, pooled: np.ndarray) -> Tensor:
    if mode == "max":
        return hidden.masked_fill(to_device(~pooled, hidden.device)[..., None], -torch.inf).amax(1)
    rank, count = pooled.cumsum(1) * pooled, pooled.sum(1, keepdims=True)
    if mode in ("cls", "lasttoken"):
        weights = rank == (1 if mode == "cls" else count)
    elif mode == "weightedmean":
        weights = pooled * np.arange(1, pooled.shape[1] + 1)
        weights = weights / weights.sum(1, keepdims=True)
    else:
        weights = pooled / (count if mode == "mean" else np.sqrt(count))
    exact = np.float64 if hidden.dtype == torch.float64 else np.float32
    return (to_device(weights.astype(exact), hidden.device)[:, None] @ hidden)[:, 0]


def _load_transformer(checkpoint: Checkpoint) -> Any:
    kind = checkpoint.config.get("model_type")
    loader: Any = transformers.AutoModelForTextEncoding if kind in ("t5", "mt5", "umt5") else transformers.AutoModel
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # its table of unused heads is noise, and missing weights are checked below
    logging.disable_progress_bar()
    try:
        model, found = loader.from_pretrained(
            checkpoint.folder,
            dtype=torch.float32,
            local_files_only=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # safetensors, torch and transformers each raise their own kinds
        raise InputError(f"{checkpoint.name} cannot be loaded: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
    if missing := sorted(key for key in found["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"{checkpoint.name} lacks {len(missing)} of its weights, such as {missing[0]}. Restore them.")
    if found["missing_keys"]:
        model.pooler = None  # random and unused, so not worth saving
    return model


class TorchEngine:
    """Embeds with any architecture, on any device."""

    workers = 1

    def __init__(self, checkpoint: Checkpoint, device: str | None) -> None:
        self._network = Network(checkpoint, choose_device(device))
        self.padding, self.dimension = self._network.padding, self._network.dimension
        self.block_tokens = self._network.block_tokens

    @torch.inference_mode()
    def __call__(self, block: Block, alone: bool) -> np.ndarray:
        return self._network(block).cpu().numpy()
