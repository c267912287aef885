"""Small random models, and data that they can learn."""

import csv
import random
import string

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = [f"w{number}" for number in range(200)]


def build_model(folder, kind, **overrides):
    pieces = [*string.ascii_lowercase, *string.digits]
    vocabulary = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS, *pieces, *(f"##{p}" for p in pieces), *".,:?"]
    backend = Tokenizer(models.WordPiece({token: i for i, token in enumerate(vocabulary)}, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 0), ("[SEP]", 2)])
    specials = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "pad", "sep", "unk", "mask")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=64, **specials).save_pretrained(
        folder
    )
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
    sizes |= {
        "distilbert": {"hidden_dim": 48},
        "modernbert": {
            "local_attention": 8,
            "bos_token_id": 0,
            "eos_token_id": 2,
            "cls_token_id": 0,
            "sep_token_id": 2,
        },
    }.get(kind, {})
    common = {"vocab_size": len(vocabulary), "pad_token_id": 1, "max_position_embeddings": 66, "initializer_range": 0.1}
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes | common | overrides))
    with torch.no_grad():  # biases start at zero and norms at one, which would hide a mix-up
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter) * (parameter.dim() == 1)
    model.save_pretrained(folder)
    return folder


def sentence(rng, topic=None, longest=9):
    words = rng.choices(WORDS[100:], k=rng.randint(1, longest))
    return " ".join(words if topic is None else [WORDS[topic]] * 3 + words)


def topic_pairs(count=240, topics=12, seed=0):
    """A question and its answer share no word, so only training can connect them."""
    rng = random.Random(seed)
    answers = [" ".join([WORDS[50 + topic]] * (2 + topic % 3)) for topic in range(topics)]
    return [(sentence(rng, number % topics), answers[number % topics]) for number in range(count)]


def judged_pairs(column, count=400):
    """Alike when the first words are equal."""
    rng = random.Random(0)
    rows = []
    for number in range(count):
        topic, alike = rng.randrange(4), number % 2
        other = topic if alike else (topic + rng.randint(1, 3)) % 4
        value = alike if column == "label" else 3 * alike + rng.random()
        rows.append({"sentence1": sentence(rng, topic, 20), "sentence2": sentence(rng, other, 20), column: value})
    return rows


def labelled_texts(count=240):
    rng = random.Random(0)
    return [{"text": sentence(rng, number % 8, 20), "label": f"class_{number % 8}"} for number in range(count)]


def write_csv(path, rows, header=("question", "answer"), encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path
