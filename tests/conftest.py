import os
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from tiny import build_model

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("mpnet")` is the folder of a small random model of that architecture."""
    return cache(lambda kind="bert", **config: build_model(tmp_path_factory.mktemp(kind), kind, **config))


@pytest.fixture(scope="session")
def public_data():
    if "TEXTCONTRAST_DATA" not in os.environ:
        pytest.skip("TEXTCONTRAST_DATA is not set")
    return Path(os.environ["TEXTCONTRAST_DATA"])


@pytest.fixture(scope="session")
def command():
    def run(*arguments, **options):
        return subprocess.run(
            [sys.executable, "-m", "textcontrast", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )

    return run


@pytest.fixture
def torchrun():
    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        launch = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            2,
            "--master-addr",
            "127.0.0.1",
            "--master-port",
            port,
        ]
        result = subprocess.run(
            [sys.executable, *map(str, [*launch, *arguments])], capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
