"""The architectures that we run ourselves, without padding, and what their weights are called.

They are one network under three naming schemes: post-norm layers of self-attention and a GELU feed-forward.
Every other architecture runs through its own forward pass in transformers.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Layer(NamedTuple):
    query: str
    key: str
    value: str
    attention_output: str
    attention_norm: str
    widen: str
    narrow: str
    output_norm: str


_BERT = Layer(
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
_MPNET = Layer._make([*(f"attention.attn.{part}" for part in "qkvo"), "attention.LayerNorm", *_BERT[5:]])
_DISTILBERT = Layer._make(
    [f"attention.{part}_lin" for part in ("q", "k", "v", "out")]
    + ["sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"]
)
_LAYERS = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "camembert": _BERT,
    "mpnet": _MPNET,
    "distilbert": _DISTILBERT,
}
FAMILY_NAMES = "BERT, RoBERTa, DistilBERT or MPNet"
_POSITIONS_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet", "longformer", "xlm-roberta-xl")


@dataclass(frozen=True)
class Family:
    layers: list[Layer]
    heads: int
    epsilon: float
    dropout: float
    padding_position: int | None  # where set, positions count up from just after it
    token_types: bool
    relative_bias: bool


def padding_position(config: dict[str, Any]) -> int | None:
    if config.get("model_type") not in _POSITIONS_AFTER_PADDING:
        return None
    return 1 if config["model_type"] == "mpnet" else int(config.get("pad_token_id", 1))


def layer_names(config: dict[str, Any]) -> tuple[str, str]:
    """The module that holds the layers, and the setting that counts them."""
    return ("transformer", "n_layers") if config.get("model_type") == "distilbert" else ("encoder", "num_hidden_layers")


def family_of(config: dict[str, Any]) -> Family | None:
    kind = config.get("model_type")
    usual = (
        config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )
    distilled = kind == "distilbert"
    (stack, depth), heads = layer_names(config), "n_heads" if distilled else "num_attention_heads"
    if kind not in _LAYERS or not usual or depth not in config or heads not in config:
        return None
    return Family(
        layers=[Layer(*(f"{stack}.layer.{i}.{name}" for name in _LAYERS[kind])) for i in range(config[depth])],
        heads=config[heads],
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=config.get("dropout" if distilled else "hidden_dropout_prob", 0.1),
        padding_position=padding_position(config),
        token_types=_LAYERS[kind] is _BERT,
        relative_bias=kind == "mpnet",
    )
