"""Loading the network, fitting it, and staging the result."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
import xxhash

from textcontrast.console import counted, log
from textcontrast.data.examples import Examples
from textcontrast.errors import InputError
from textcontrast.machine import process_count, process_rank
from textcontrast.model.checkpoint import Checkpoint, fingerprint
from textcontrast.model.fit import vocabulary_advice
from textcontrast.model.network import Network, choose_device
from textcontrast.model.saving import save_model
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import processes
from textcontrast.training.batches import Batches
from textcontrast.training.history import Callback, History
from textcontrast.training.inputs import Inputs
from textcontrast.training.loop import fit
from textcontrast.training.memory import reusing_memory
from textcontrast.training.output import Output
from textcontrast.training.recipe import Recipe
from textcontrast.training.resume import Checkpoints


@dataclass
class Execution:
    """How a run is carried out, as opposed to what it learns."""

    device: str | None
    precision: str
    memory: int | None
    resume: bool
    checkpoint_minutes: float
    callback: Callback | None


def tune(
    base: Checkpoint, examples: Examples, batches: Batches, recipe: Recipe, execution: Execution, output: Output
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Leave the tuned model in `output.staging`. Returns the facts of the run, and its steps."""
    started = time.perf_counter()
    device = processes.own_device(choose_device(execution.device))
    precision = _precision(execution.precision, device)
    if not base.unit_length:
        log.warning(
            "%s uses dot products. The tuned model is trained for cosine similarity, and normalised.", base.name
        )
    start = base if base.unit_length else replace(base, heads=(*base.heads, None))
    network = Network(start, device, None if precision == "float32" else getattr(torch, precision))
    tokenizer = Tokenizer(base)
    if advice := vocabulary_advice(tokenizer, examples.texts):
        log.warning(advice)
    inputs = Inputs(examples, batches.anchors, batches.candidates, tokenizer)
    if inputs.tokens.truncated:
        log.info("%s cut to %d tokens", counted(inputs.tokens.truncated, "training text"), base.max_length)
    log.info(
        "Training %s on %s: %s loss, %s of %s, batch %d, rate %g, %s on %s",
        *(base.name, counted(len(examples), "row"), recipe.loss, counted(recipe.epochs, "epoch")),
        *(counted(batches.per_epoch, "step"), recipe.batch_size, recipe.learning_rate, precision, device),
    )
    settings = asdict(recipe) | {"precision": precision, "processes": process_count()}
    data = xxhash.xxh3_128(examples.links.tobytes())
    data.update(inputs.tokens.ids.tobytes())
    identity = settings | {"the data": data.hexdigest(), "the model": fingerprint(base)}
    checkpoints = Checkpoints(output.checkpoint, identity, execution.checkpoint_minutes, execution.resume)
    history = History(output.run / "history.jsonl", execution.callback)
    with processes.joined(device), reusing_memory():
        fit(network, inputs, batches, recipe, execution.memory, checkpoints, history)
    if process_rank() == 0:
        save_model(network, output.staging)
    facts = {
        "kind": examples.kind,
        "rows": len(examples),
        "steps": len(history.steps),
        "truncated": inputs.tokens.truncated,
        "seconds": round(time.perf_counter() - started, 1),
    }
    return settings | facts, history.steps


def _precision(asked: str, device: torch.device) -> str:
    """16-bit matrix products wherever the hardware has them; emulated ones are slower than float32."""
    if asked == "float16" and device.type != "cuda":
        raise InputError("float16 training needs a CUDA device. Use bfloat16 or float32.")
    if asked != "auto":
        return asked
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return "bfloat16" if wide and torch.cpu._is_avx512_bf16_supported() else "float32"
