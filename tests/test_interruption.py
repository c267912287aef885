"""Real processes, killed."""

import json
import resource
import signal
import subprocess
import sys
import time

import pytest
from tiny import topic_pairs, write_csv

import textcontrast as tc
from textcontrast.training.output import Output

SETTINGS = {"epochs": 8, "batch_size": 12, "learning_rate": 0.001}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()] + ["--dropout"]
SETTINGS["dropout"] = True


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    data = write_csv(folder / "faq.csv", topic_pairs())
    return data, tc.train(data, folder / "m", model=tiny(), **SETTINGS)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_harms_nothing_and_resumes_to_the_same_weights(tiny, tmp_path, unbroken, number):
    data, expected = unbroken
    out, history = tmp_path / "m", tmp_path / "m.run/history.jsonl"
    tc.train(data, out, model=tiny(), holdout=0, epochs=1)
    earlier = contents(out)
    timed = ["--checkpoint-minutes=0"] * (number == signal.SIGKILL)
    process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "textcontrast",
            "train",
            data,
            "--out",
            out,
            "--model",
            tiny(),
            "--overwrite",
            *FLAGS,
            *timed,
        ],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while history.read_text().count("\n") < 45 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1] and process.returncode != 0
    assert contents(out) == earlier

    again = {"model": tiny(), "overwrite": True, "resume": True}
    with pytest.raises(tc.InputError, match="learning_rate changed"):
        tc.train(data, out, **again, **SETTINGS | {"learning_rate": 0.002})
    with pytest.raises(tc.InputError, match="the data changed"):
        tc.train(topic_pairs(seed=1), out, **again, **SETTINGS)
    steps = []
    tc.train(data, out, callback=steps.append, **again, **SETTINGS)
    assert steps[0]["step"] >= 45
    assert (out / "model.safetensors").read_bytes() == (expected.out / "model.safetensors").read_bytes()
    assert [json.loads(line) for line in history.read_text().splitlines()] == expected.history


def test_a_full_disk_keeps_the_earlier_model(tiny, tmp_path, unbroken, command):
    out = tmp_path / "m"
    tc.train(unbroken[0], out, model=tiny(), holdout=0, epochs=1)
    earlier = contents(out)
    flags = ["--model", tiny(), "--overwrite", "--epochs=1", "--checkpoint-minutes=0"]
    result = command(
        "train",
        unbroken[0],
        "--out",
        out,
        *flags,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert result.returncode == 1 and "could not be written" in result.stderr and "Traceback" not in result.stderr
    assert contents(out) == earlier and not list(tmp_path.rglob("*.partial"))


def test_a_kill_between_the_two_renames_is_mended_and_runs_exclude_each_other(tiny, tmp_path, unbroken):
    run = tc.train(unbroken[0], tmp_path / "m", model=tiny(), holdout=0, epochs=1)
    earlier = contents(run.out)
    run.out.rename(tmp_path / "m.run/model.previous")
    with Output(run.out, overwrite=True).claimed():
        assert contents(run.out) == earlier
        with pytest.raises(tc.InputError, match="Another run"):
            tc.train(unbroken[0], run.out, model=tiny(), overwrite=True)
