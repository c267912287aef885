"""An ONNX graph, pooling included, built straight from a checkpoint's weights."""

from pathlib import Path
from typing import Any

import numpy as np

from textcontrast.model import proto
from textcontrast.model.checkpoint import Checkpoint, read_json
from textcontrast.model.families import FAMILY_NAMES, Family, Layer, family_of
from textcontrast.model.weights import Weights

WORDS = "embeddings.word_embeddings.weight"
SUPPORTED = f"a {FAMILY_NAMES} model with safetensors weights and mean, cls or max pooling"
_ACTIVATIONS = ("Tanh", "Identity")


def can_build(checkpoint: Checkpoint) -> bool:
    dense = [folder for folder in checkpoint.heads if folder]
    return (
        family_of(checkpoint.config) is not None
        and checkpoint.pooling in (("mean",), ("cls",), ("max",))
        and checkpoint.pool_prompt
        and all((folder / "model.safetensors").exists() for folder in (checkpoint.folder, *dense))
        and all(_activation(folder) in _ACTIVATIONS for folder in dense)
    )


def _activation(folder: Path) -> str:
    config = read_json(folder / "config.json")
    return "" if config.get("use_residual") else config.get("activation_function", "Tanh").rsplit(".")[-1]


class Graph:
    """`standalone` takes padded batches and holds all its weights.

    Otherwise the graph takes texts of one length, which need no mask, and the vocabulary as an input; its other
    large weights wait in `arrays`, so that they are not copied through protobuf.
    """

    def __init__(self, checkpoint: Checkpoint, int8: bool, standalone: bool) -> None:
        family = family_of(checkpoint.config)
        assert family is not None
        self._family: Family = family
        self._int8, self._standalone = int8, standalone
        self._weights = Weights(checkpoint.folder)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._quantised: dict[str, tuple[str, str]] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.words = self._weights[WORDS]
        width = self.words.shape[1]

        batch = self._op("Shape", "input_ids")
        self._by_head = self._op("Concat", batch, [family.heads, width // family.heads], axis=0)
        steps = self._op("Range", 0, self._op("Gather", batch, 1), 1)
        mask = self._op("Cast", "attention_mask", to=proto.FLOAT) if standalone else None
        bias = self._attention_bias(steps, mask, checkpoint.max_length)
        hidden = self._embeddings(steps)
        for layer in family.layers:
            hidden = self._layer(hidden, layer, bias)
        hidden = self._op("Reshape", hidden, self._op("Concat", batch, [width], axis=0))
        vectors = self._pool(checkpoint.pooling[0], hidden, mask)
        for folder in checkpoint.heads:
            vectors = self._dense(vectors, folder) if folder else self._op("LpNormalization", vectors)
            width = read_json(folder / "config.json")["out_features"] if folder else width
        self._nodes.append(proto.node("Identity", [vectors], "sentence_embedding"))

        self.dimension: int = width
        describe = proto.value_info
        inputs = [
            describe("input_ids", proto.INT64, ["texts", "tokens"]),
            describe("attention_mask", proto.INT64, ["texts", "tokens"])
            if standalone
            else describe(WORDS, proto.FLOAT, self.words.shape),
        ]
        output = describe("sentence_embedding", proto.FLOAT, ["texts", width])
        self.model = proto.model(self._nodes, inputs, output, self._constants)

    def _op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input is another node's name, or a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{kind}_{len(self._nodes)}"
        self._nodes.append(proto.node(kind, names, output, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if type(value) is float else None)
        name = f"constant_{len(self._constants)}"
        external = not self._standalone and array.size >= 4096
        if external:
            self.arrays[name] = np.ascontiguousarray(array)
        self._constants.append(proto.tensor(name, array, external))
        return name

    def _embeddings(self, steps: str) -> str:
        """As [all tokens, width]: every linear layer is then one matrix product."""
        padding = self._family.padding_position
        if padding is not None:
            counted = self._op("Cast", self._op("Not", self._op("Equal", "input_ids", padding)), to=proto.INT64)
            steps = self._op("Add", self._op("Mul", self._op("CumSum", counted, 1), counted), padding)
        positions = self._weights["embeddings.position_embeddings.weight"]
        if self._family.token_types:
            positions = positions + self._weights["embeddings.token_type_embeddings.weight"][0]
        words = self._op("Gather", self.words if self._standalone else WORDS, "input_ids")
        summed = self._op("Add", words, self._op("Gather", positions, steps))
        return self._norm(self._op("Flatten", summed, axis=2), "embeddings.LayerNorm")

    def _attention_bias(self, steps: str, mask: str | None, max_length: int) -> str | None:
        bias = None
        if self._family.relative_bias:
            table = self._weights["encoder.relative_attention_bias.weight"][_relative_buckets(max_length)].T
            offsets = self._op("Sub", self._op("Add", steps, max_length), self._op("Unsqueeze", steps, [1]))
            bias = self._op("Gather", table, offsets, axis=1)
        if mask:
            hidden = self._op("Unsqueeze", self._op("Mul", self._op("Sub", mask, 1.0), 1e9), [1, 2])
            bias = self._op("Add", bias, hidden) if bias else hidden
        return bias

    def _layer(self, hidden: str, layer: Layer, bias: str | None) -> str:
        query, key, value = (
            self._op("Transpose", self._op("Reshape", self._linear(hidden, name), self._by_head), perm=[0, 2, 1, 3])
            for name in (layer.query, layer.key, layer.value)
        )
        width = self.words.shape[1]
        scores = self._op("MatMul", query, self._op("Transpose", key, perm=[0, 1, 3, 2]))
        scores = self._op("Mul", scores, (width // self._family.heads) ** -0.5)
        context = self._op("MatMul", self._op("Softmax", self._op("Add", scores, bias) if bias else scores), value)
        context = self._op("Reshape", self._op("Transpose", context, perm=[0, 2, 1, 3]), [-1, width])
        hidden = self._norm(
            self._op("Add", hidden, self._linear(context, layer.attention_output)), layer.attention_norm
        )
        update = self._linear(self._op("Gelu", self._linear(hidden, layer.widen)), layer.narrow)
        return self._norm(self._op("Add", hidden, update), layer.output_norm)

    def _norm(self, hidden: str, name: str) -> str:
        scale, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self._op("LayerNormalization", hidden, scale, shift, epsilon=self._family.epsilon)

    def _linear(self, hidden: str, name: str) -> str:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        if not self._int8:
            return self._op("Gemm", hidden, weight, bias, transB=1)
        rounded, step = quantise_weight(weight)
        levels, scale = self._quantise(hidden)
        product = self._op(
            "MatMulIntegerToFloat", levels, rounded.T, 1.0, step, np.uint8(128), domain=proto.RUNTIME_OPS
        )
        return self._op("Add", self._op("Mul", product, scale), bias)

    def _quantise(self, hidden: str) -> tuple[str, str]:
        """One scale a token, so that no text's vector depends on the others in its batch."""
        if hidden not in self._quantised:
            low = self._op("Neg", self._op("ReduceMin", hidden, [1]))
            scale = self._op("Mul", self._op("Max", self._op("ReduceMax", hidden, [1]), low, 1e-12), 1 / 127)
            flat = self._op("Reshape", scale, [-1])
            zero = self._op("Expand", np.uint8(128), self._op("Shape", flat))
            self._quantised[hidden] = self._op("QuantizeLinear", hidden, flat, zero, axis=0), scale
        return self._quantised[hidden]

    def _pool(self, mode: str, hidden: str, mask: str | None) -> str:
        if mode == "cls":
            return self._op("Gather", hidden, 0, axis=1)
        if not mask:
            return self._op("ReduceMean" if mode == "mean" else "ReduceMax", hidden, [1], keepdims=0)
        mask = self._op("Unsqueeze", mask, [2])
        if mode == "max":
            hidden = self._op("Add", hidden, self._op("Mul", self._op("Sub", mask, 1.0), 1e9))
            return self._op("ReduceMax", hidden, [1], keepdims=0)
        total = self._op("ReduceSum", self._op("Mul", hidden, mask), [1], keepdims=0)
        return self._op("Div", total, self._op("ReduceSum", mask, [1], keepdims=0))

    def _dense(self, vectors: str, folder: Path) -> str:
        weights = Weights(folder)
        parameters = [weights[name] for name in ("linear.weight", "linear.bias") if name in weights]
        return self._op(_activation(folder), self._op("Gemm", vectors, *parameters, transB=1))


def quantise_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels, and the step of each output.

    AVX2 adds each two neighbouring products in 16 bits, so two neighbouring levels may sum to 128 at most.
    """
    pairs = weight[:, :-1:2] + weight[:, 1::2]
    step = np.maximum(np.maximum(np.abs(weight).max(1), np.abs(pairs).max(1)), 1e-12) / 127
    return np.rint(weight / step[:, None]).astype(np.int8), step


def _relative_buckets(reach: int) -> np.ndarray:
    """MPNet's bucket for each offset from -reach to reach: exact below 8, then two buckets to each doubling."""
    offsets = np.arange(-reach, reach + 1)
    size = np.abs(offsets)
    far = np.minimum(8 + np.floor(2 * np.log2(np.maximum(size, 8) / 8)), 15)
    return (np.where(size < 8, size, far) + 16 * (offsets > 0)).astype(np.int64)
