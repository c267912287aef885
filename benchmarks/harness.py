"""Each contestant runs in a process of its own, one at a time, so that peak memory is its own too."""

import json
import os
import resource
import subprocess
import sys
import time


def serve_if_worker(*functions) -> None:
    if sys.argv[1:2] == ["--worker"]:
        function = next(function for function in functions if function.__name__ == sys.argv[2])
        result = function(**json.loads(sys.argv[3]))
        print("\n" + json.dumps({"peak_gb": peak_gb()} | result))
        sys.exit()


def peak_gb() -> float:
    if sys.platform == "linux":  # there, getrusage also counts what the parent held at the fork
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def run(function, python: str = sys.executable, **arguments) -> dict:
    """The function's result, with the whole process's `wall` seconds and `peak_gb`."""
    command = [python, sys.argv[0], "--worker", function.__name__, json.dumps(arguments)]
    # Offline, so that no contestant is charged for asking the Hub about a model that it already has.
    quiet = {"HF_HUB_OFFLINE": "1", "ORT_DISABLE_TELEMETRY": "1", "ANONYMIZED_TELEMETRY": "False"}
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | quiet)
    if done.returncode:
        raise RuntimeError(f"{function.__name__}({arguments}) failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1]) | {"wall": time.perf_counter() - started}


def timed(function, *arguments, **options) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def row(*cells) -> None:
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 1000
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        + " |",
        flush=True,
    )


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def matmul_peak(dtype: str = "float32", device: str = "cpu") -> dict:
    """GFLOP/s of the best of torch's matrix libraries, at the best of several shapes."""
    import torch

    best = 0.0
    for size in (512, 1024, 2048) if device == "cpu" else (8192,):
        left, right = torch.randn(2, size, size, device=device).to(getattr(torch, dtype))
        for operands in [(left, right)] + [(left.to_mkldnn(), right.to_mkldnn())] * (
            device == "cpu" and dtype == "float32"
        ):

            def multiply(operands=operands):
                product = torch.nn.functional.linear(*operands)
                return product if device == "cpu" else product[0, 0].item()

            best = max(best, 2 * size**3 / min(timed(multiply) for _ in range(12)) / 1e9)
    return {"gflops": best}


def forward_gflop(config: dict, lengths) -> float:
    """Matrix products alone, on real tokens alone."""
    width, inner = config["hidden_size"], config["intermediate_size"]
    per_layer = sum(n * (8 * width * width + 4 * width * inner) + 4 * n * n * width for n in map(int, lengths))
    return config["num_hidden_layers"] * per_layer / 1e9
