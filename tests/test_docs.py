"""The manual's examples run, with a small model in place of the default one."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from tiny import topic_pairs, write_csv

import textcontrast as tc
from textcontrast.cli import app
from textcontrast.model import checkpoint

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def python_of(page):
    return "\n".join(code for code in blocks(page, "python") if "textcontrast" in code)


def commands_of(page):
    """All but those that never end; the server has its own tests."""
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["textcontrast"] and words[1] != "serve"]


@pytest.fixture(autouse=True)
def home(tiny, tmp_path, monkeypatch):
    locate, model = checkpoint.locate, tiny(hidden_size=256, num_hidden_layers=4)
    monkeypatch.setattr(checkpoint, "locate", lambda name, revision: model if "MiniLM" in name else locate(name))
    (tmp_path / "data").mkdir()
    write_csv(tmp_path / "data/helpdesk.csv", topic_pairs(80))
    monkeypatch.chdir(tmp_path)
    return model


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=lambda page: page.name)
def test_python_examples_run(page, capsys):
    exec(python_of(page), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_commands_run(page, home, capsys):
    for name in ("faq.csv", "test.csv"):
        shutil.copy("data/helpdesk.csv", name)
    write_csv("texts.csv", [[anchor] for anchor, _ in topic_pairs(9)], ["text"])
    shutil.copytree(ROOT / "docs", "docs")
    commands = commands_of(page)
    if not any(words[0] == "train" and "models/faq" in words for words in commands):
        shutil.copytree(home, "models/faq")
    for words in commands:
        assert not app(words, standalone_mode=False)
    assert capsys.readouterr().out


def test_the_adapters_work_in_mteb_and_langchain(tiny):
    import mteb
    from datasets import Dataset
    from langchain_core.vectorstores import InMemoryVectorStore
    from mteb.abstasks import AbsTaskRetrieval

    exec(python_of(ROOT / "docs/moving.md"), names := {})
    pairs = dict(topic_pairs(40))
    answers = sorted(set(pairs.values()))

    class Local(AbsTaskRetrieval):
        metadata = mteb.TaskMetadata(
            name="Local",
            description="Local",
            dataset={"path": "local", "revision": "1"},
            type="Retrieval",
            eval_langs=["eng-Latn"],
            main_score="ndcg_at_10",
        )

        def load_data(self, *_, **__):
            def table(prefix, texts):
                return Dataset.from_list([{"id": f"{prefix}{n}", "text": text} for n, text in enumerate(texts)])

            relevant = {f"q{n}": {f"d{answers.index(answer)}": 1} for n, answer in enumerate(pairs.values())}
            split = {"queries": table("q", pairs), "corpus": table("d", answers), "relevant_docs": relevant}
            self.dataset, self.data_loaded = {"default": {"test": split | {"top_ranked": None}}}, True

    [theirs] = mteb.evaluate(names["MtebEncoder"](tiny()), Local(), cache=None, co2_tracker=False).task_results
    ours = tc.evaluate(list(pairs.items()), tiny()).results[0]["metrics"]["ndcg@10"]
    assert theirs.get_score() == pytest.approx(ours, abs=1e-4)

    store = InMemoryVectorStore.from_texts(answers, names["TextcontrastEmbeddings"](tiny()))
    best = answers[tc.Encoder(tiny()).similarity("w3 w120", answers).argmax()]
    assert store.similarity_search("w3 w120", 1)[0].page_content == best
