"""The forward pass of the families that we know, over real tokens only, on the stock model's own parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textcontrast.model.families import Family
from textcontrast.model.tokens import Block, Ids

Attention = Callable[[Tensor], Tensor]  # [tokens, 3, heads, head size] to [tokens, heads, head size]

# The CPU compiles and keeps a kernel for each shape, and the allocator reuses equal sizes best.
_ROW_MULTIPLE = 32
_WIDE_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class PackedEncoder:
    """`dtype` is the type of the matrix products; None is the weights' own."""

    def __init__(self, model: Any, family: Family, dtype: torch.dtype | None) -> None:
        self._model, self._family, self._dtype = model, family, dtype
        self._dropout = _Dropout(family.dropout)
        self._projections: dict[tuple[str, ...], _Projection] = {}

    def forget_weights(self) -> None:
        """To be called once the parameters have changed."""
        self._projections.clear()

    def __call__(self, block: Block) -> Tensor:
        """The last hidden states as [texts, longest, width], with zeros as padding."""
        model, family, device = self._model, self._family, self._model.device
        dropping = model.training and family.dropout > 0
        real = np.arange(block.ids.shape[1]) < block.lengths[:, None]
        hidden, lengths = self._embed(block.ids, real), block.lengths
        if filler := -len(hidden) % _ROW_MULTIPLE if device.type == "cpu" else 0:
            hidden = functional.pad(hidden, (0, 0, 0, filler))
        if dropping:
            hidden = hidden * self._dropout.mask(hidden)

        def add_and_normalise(norm: str, hidden: Tensor, update: Tensor) -> Tensor:
            total = torch.addcmul(hidden, update, self._dropout.mask(hidden)) if dropping else hidden + update
            return model.get_submodule(norm)(total)

        if device.type == "cuda":
            attend = _variable_length_attention(block.lengths, device)
        else:
            longest = hidden.new_empty(1, real.shape[1])
            bias = model.encoder.compute_position_bias(longest) if family.relative_bias else None
            attend = _attention_by_length(lengths, filler, bias)
        for layer in family.layers:
            projected = self._linear(hidden, layer.query, layer.key, layer.value)
            context = attend(projected.view(len(hidden), 3, family.heads, -1)).flatten(1)
            hidden = add_and_normalise(layer.attention_norm, hidden, self._linear(context, layer.attention_output))
            widened = functional.gelu(self._linear(hidden, layer.widen))
            hidden = add_and_normalise(layer.output_norm, hidden, self._linear(widened, layer.narrow))
        places = to_device(np.flatnonzero(real), device)
        return (
            hidden.new_zeros(real.size, hidden.shape[1])
            .index_copy(0, places, hidden[: len(places)])
            .view(*real.shape, -1)
        )

    def _embed(self, ids: Ids, real: np.ndarray) -> Tensor:
        embeddings, padding, device = self._model.embeddings, self._family.padding_position, self._model.device
        if padding is None:
            positions = real.nonzero()[1]
        else:
            positions = ((ids != padding).cumsum(1) * (ids != padding) + padding)[real]
        hidden = embeddings.word_embeddings(to_device(ids[real], device))
        hidden = hidden + embeddings.position_embeddings(to_device(positions, device))
        if self._family.token_types:
            hidden = hidden + embeddings.token_type_embeddings.weight[0]
        return embeddings.LayerNorm(hidden)

    def _linear(self, inputs: Tensor, *names: str) -> Tensor:
        if names not in self._projections:
            self._projections[names] = _Projection([self._model.get_submodule(name) for name in names], self._dtype)
        projection = self._projections[names]
        return _Project.apply(inputs.to(projection.weight.dtype), projection)


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`, but through oneDNN in float32: torch's usual library leaves AMD's AVX-512 unused."""
    if _WIDE_ONEDNN and inputs.dtype == torch.float32 and inputs.device.type == "cpu":
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


class _Projection:
    """Linear layers that read the same input, joined and cast once a step and not once a block."""

    @torch.no_grad()
    def __init__(self, layers: list[nn.Linear], dtype: torch.dtype | None) -> None:
        self.layers = layers
        weights = [layer.weight.detach().to(dtype or layer.weight.dtype) for layer in layers]
        self.weight = torch.cat(weights) if len(layers) > 1 else weights[0]
        self.bias = torch.cat([layer.bias for layer in layers]).to(self.weight.dtype)


class _Project(torch.autograd.Function):
    """Adds the weights' gradients straight to the float32 parameters, so 16-bit sums never build up over blocks."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, projection: _Projection) -> Tensor:
        ctx.save_for_backward(inputs)
        ctx.projection = projection
        return _product(inputs, projection.weight, projection.bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        [gradient], [inputs], layers = gradients, ctx.saved_tensors, ctx.projection.layers
        weights, biases = _product(gradient.T, inputs.T).chunk(len(layers)), gradient.sum(0).chunk(len(layers))
        for layer, weight, bias in zip(layers, weights, biases, strict=True):
            for parameter, part in ((layer.weight, weight), (layer.bias, bias)):
                parameter.grad = part.to(parameter.dtype) if parameter.grad is None else parameter.grad.add_(part)
        return _product(gradient, ctx.projection.weight.T), None


class _Dropout:
    """Masks as random slices of one long mask. On a CPU, drawing a fresh one costs as much as a linear layer."""

    _STARTS = 1 << 20

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._pool = torch.empty(0)

    def mask(self, like: Tensor) -> Tensor:
        if like.device.type != "cpu":
            return functional.dropout(torch.ones_like(like), self._rate)
        if len(self._pool) < self._STARTS + like.numel() or self._pool.dtype != like.dtype:
            # A longer pool begins as a shorter one did, so masks do not depend on earlier blocks.
            kept = np.random.default_rng(0).random(self._STARTS + 2 * like.numel(), np.float32) >= self._rate
            self._pool = torch.from_numpy(kept).to(like.dtype) / (1 - self._rate)
        start = int(torch.randint(self._STARTS, ()))
        return self._pool[start : start + like.numel()].view_as(like)


def _attention_by_length(lengths: Ids, filler: int, bias: Tensor | None) -> Attention:
    """Texts of one length form a plain batch, which needs no mask."""
    sizes, counts = np.unique(lengths, return_counts=True)

    def attend(projected: Tensor) -> Tensor:
        contexts = []
        # The CPU's 16-bit kernel is slower than its 32-bit one.
        projected = projected.to(torch.promote_types(projected.dtype, torch.float32))
        *groups, unused = projected.split([*(sizes * counts).tolist(), filler])
        for size, group in zip(sizes.tolist(), groups, strict=True):
            query, key, value = (part.transpose(1, 2) for part in group.unflatten(0, (-1, size)).unbind(2))
            mask = None if bias is None else bias[:, :, :size, :size]
            context = functional.scaled_dot_product_attention(query, key, value, mask)
            contexts.append(context.transpose(1, 2).flatten(0, 1))
        return torch.cat([*contexts, unused[:, 0]])

    return attend


def _variable_length_attention(lengths: Ids, device: torch.device) -> Attention:
    from torch.nn.attention.varlen import varlen_attn

    edges, longest = to_device(np.r_[0, lengths.cumsum()].astype(np.int32), device), int(lengths.max())

    def attend(projected: Tensor) -> Tensor:
        query, key, value = projected.unbind(1)
        context = varlen_attn(query, key, value, edges, edges, longest, longest)
        assert isinstance(context, Tensor)
        return context

    return attend
