"""The training step's gradients against the naive padded computation."""

import sys

import numpy as np
import pytest
import torch
from tiny import judged_pairs, labelled_texts, topic_pairs
from transformers import AutoModel, AutoTokenizer

import textcontrast as tc
from textcontrast.model.checkpoint import open_checkpoint
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import processes
from textcontrast.training.batches import Batches
from textcontrast.training.inputs import Inputs, used_rows_only
from textcontrast.training.memory import Chunking
from textcontrast.training.objective import batch_loss
from textcontrast.training.recipe import choose_recipe
from textcontrast.training.step import compute_gradients

WHOLE, CHUNKED = Chunking(10_000, 10_000), Chunking(30, 50)


class Case:
    def __init__(self, folder, data=None, loss=None, autocast=None, **options):
        self.folder, self.examples = folder, tc.load_examples(data or topic_pairs(11, 5))
        self.checkpoint = open_checkpoint(folder, **options)
        self.recipe = choose_recipe(self.examples, {}, loss=loss, seed=0, warmup=0, weight_decay=0)
        batches = Batches(self.examples, self.recipe)
        self.batch = next(batches.epoch(0))
        self.inputs = Inputs(self.examples, batches.anchors, batches.candidates, Tokenizer(self.checkpoint))
        self.network = Network(self.checkpoint, torch.device("cpu"), autocast).to(
            torch.float32 if autocast else torch.float64
        )

    def loss(self, vectors):
        return batch_loss(self.recipe, self.batch, *vectors.tensor_split([len(self.batch.anchors)]))

    def ours(self, chunking, seed=0):
        self.network.zero_grad()
        rows = self.inputs.rows(self.batch.anchors, self.batch.candidates)
        compute_gradients(self.network, self.inputs.tokens, rows, self.loss, chunking, [seed])
        return gradients(self.network.transformer)

    def stock(self):
        model = AutoModel.from_pretrained(self.folder).double()
        texts = [self.checkpoint.prompt("query") + text for text in self.examples.texts_at(self.batch.anchors)]
        texts += [self.checkpoint.prompt("document") + text for text in self.examples.texts_at(self.batch.candidates)]
        padded = AutoTokenizer.from_pretrained(self.folder)(texts, padding=True, return_tensors="pt")
        mask = padded["attention_mask"]
        hidden = model(input_ids=padded["input_ids"], attention_mask=mask)[0]
        self.loss((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).backward()
        return gradients(model)


def gradients(model):
    return {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


def assert_same(ours, expected, tolerance=1e-10):
    assert max(gradient.abs().max() for gradient in expected.values()) > 1e-4
    torch.testing.assert_close(ours, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "mpnet", "modernbert", "deberta-v2"])
def test_float64_gradients_equal_the_stock_padded_model(tiny, kind):
    case = Case(tiny(kind), query_prompt="w1: ", document_prompt="w2 w3: ")
    assert (case.network.packed is not None) == (kind not in ("modernbert", "deberta-v2"))
    for chunking in (WHOLE, CHUNKED):
        assert_same(case.ours(chunking), case.stock(), 1e-10 if case.network.packed else 1e-6)


@pytest.mark.parametrize(
    ("data", "loss"),
    [
        (labelled_texts(20), "mnrl"),
        (labelled_texts(20), "triplet"),
        (topic_pairs(11, 5), "contrastive"),
        ([(a, p, "w7 w8") for a, p in topic_pairs(11, 5)], "triplet"),
        (judged_pairs("label", 12), "contrastive"),
        (judged_pairs("score", 12), "cosent"),
    ],
)
def test_chunked_gradients_are_exact_for_every_loss(tiny, data, loss):
    case = Case(tiny(), data, loss)
    assert_same(case.ours(CHUNKED), case.stock())


@pytest.mark.parametrize("kind", ["bert", "deberta-v2"])
def test_the_second_pass_replays_dropout(tiny, kind):
    case = Case(tiny(kind))
    case.network.train()
    kept = case.ours(Chunking(30, 10_000))
    assert_same(case.ours(Chunking(30, 0)), kept, 0)
    with pytest.raises(AssertionError):
        assert_same(case.ours(Chunking(30, 0), seed=1), kept, 1e-3)


def test_training_only_the_used_rows_gives_the_same_gradient(tiny):
    case = Case(tiny())
    words = "embeddings.word_embeddings.weight"
    full = case.ours(WHOLE)[words]
    with used_rows_only(case.network, [case.inputs.tokens]):
        compact = case.ours(WHOLE)[words]
    assert len(compact) < len(full) / 2
    assert torch.equal(compact[compact.any(1)], full[full.any(1)])


@pytest.mark.parametrize(("dtype", "error"), [(torch.bfloat16, 1e-3), (torch.float32, 1e-9)])
def test_gradients_in_lower_precision_point_the_same_way(tiny, dtype, error):
    case = Case(tiny(), autocast=dtype)
    ours, expected = (
        torch.cat([g.double().flatten() for g in found.values()]) for found in (case.ours(CHUNKED), case.stock())
    )
    assert torch.cosine_similarity(ours, expected, dim=0) > 1 - error


def test_the_gpu_attention_path_with_a_plain_kernel_in_its_place(tiny, monkeypatch):
    def kernel(query, key, value, edges, _, longest, __):
        assert edges.dtype == torch.int32 and edges.diff().max() == longest
        texts = zip(
            *(part.transpose(0, 1).tensor_split(edges[1:-1].tolist(), 1) for part in (query, key, value)), strict=True
        )
        return torch.cat([torch.nn.functional.scaled_dot_product_attention(*text) for text in texts], 1).transpose(0, 1)

    from textcontrast.model import packed

    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", kernel)
    monkeypatch.setattr(packed, "_ROW_MULTIPLE", 1)
    monkeypatch.setattr(
        packed,
        "_attention_by_length",
        lambda lengths, *_: packed._variable_length_attention(lengths, torch.device("cpu")),
    )
    case = Case(tiny())
    assert_same(case.ours(CHUNKED), case.stock())


def test_two_processes_give_the_gradients_of_one(tiny, tmp_path, torchrun):
    torchrun(__file__, tiny(), tmp_path)
    case = Case(tiny(), topic_pairs(12, 5))
    assert len(np.unique(case.inputs.rows(case.batch.anchors, case.batch.candidates))) % 2  # shared unevenly
    expected = case.stock()
    for rank in "01":
        assert_same(torch.load(tmp_path / rank), expected)


if __name__ == "__main__":
    with processes.joined(torch.device("cpu")):
        torch.save(Case(sys.argv[1], topic_pairs(12, 5)).ours(CHUNKED), f"{sys.argv[2]}/{torch.distributed.get_rank()}")
