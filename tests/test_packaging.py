"""What an install holds, and what it may do on a user's machine."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from hatchling.builders.wheel import WheelBuilder
from tiny import topic_pairs
from transformers import AutoModel

import textcontrast as tc
from textcontrast.model import hub

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = (file for file in (ROOT / "textcontrast").rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert {file.relative_to(ROOT).as_posix() for file in files} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_download_takes_one_set_of_weights_and_no_code(weights, tmp_path, monkeypatch):
    wanted = ["config.json", "vocab.txt", "modules.json", "1_Pooling/config.json", weights]
    others = ["modeling.py", "pytorch_model.bin", "training_args.bin", "tf_model.h5", "onnx/config.json"]
    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename=name) for name in {*wanted, *others}])
    fetched = []
    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda *_, allow_patterns, **__: fetched.extend(allow_patterns) or tmp_path,
    )
    assert hub.locate("nobody/nothing") == tmp_path
    assert sorted(fetched) == sorted(wanted)


def test_onnxruntime_is_told_to_stay_silent_before_it_is_imported(tiny):
    script = f"""
import os, sys, textcontrast as tc
told = []
note = lambda: told.append(os.getenv("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(lambda event, details: event == "import" and details[0] == "onnxruntime" and note())
encoder = tc.Encoder({str(tiny())!r}, device="cpu")
encoder.encode("w1")
[session] = encoder._engine._sessions.values()
print(told[0], session.get_session_options().get_session_config_entry("session.force_spinning_stop"))
"""
    bare = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=bare, text=True).split() == ["1", "1"]


def test_a_16_bit_base_is_trained_in_float32_and_its_own_files_are_kept(tiny, tmp_path):
    base = shutil.copytree(tiny("modernbert"), tmp_path / "base")
    AutoModel.from_pretrained(base).bfloat16().save_pretrained(base)
    run = tc.train(topic_pairs(40), tmp_path / "m", model=base, holdout=0, epochs=1, learning_rate=1e-6)
    before, after = (AutoModel.from_pretrained(f).layers[0].mlp.Wo.weight.detach() for f in (base, run.out))
    assert after.dtype == torch.float32 and (after != before).float().mean() > 0.9  # 16 bits would round these away
    configs = [json.loads((folder / "config.json").read_text()) for folder in (base, run.out)]
    assert configs[1] == configs[0] | {"dtype": "float32"}
    assert (run.out / "tokenizer.json").read_bytes() == (base / "tokenizer.json").read_bytes()
