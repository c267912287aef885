"""The manual's Python examples run, with a small model in place of the default one."""

import re
from pathlib import Path

import pytest

from textcontrast.model import checkpoint

ROOT = Path(__file__).parent.parent


def code_of(page):
    return [code for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S) if "textcontrast" in code]


PAGES = [page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if code_of(page)]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples_run(page, tiny, tmp_path, monkeypatch, capsys):
    locate, model = checkpoint.locate, tiny()
    monkeypatch.setattr(checkpoint, "locate", lambda name, revision: model if "MiniLM" in name else locate(name))
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(code_of(page)), {})
    assert capsys.readouterr().out
