"""Each notebook runs in a real kernel, with a small model in place of the default one."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_plots(path, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTCONTRAST_MODEL", str(tiny()))
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "notebooks").mkdir()
    notebook = NotebookClient(nbformat.read(path, 4)).execute(cwd=tmp_path / "notebooks")
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ()))
