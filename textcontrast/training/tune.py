"""Loading the network, fitting it, and staging the result."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
import xxhash

from textcontrast.console import counted, log
from textcontrast.errors import InputError
from textcontrast.machine import process_count, process_rank
from textcontrast.model.checkpoint import Checkpoint, fingerprint
from textcontrast.model.encoder import Encoder
from textcontrast.model.fit import vocabulary_advice
from textcontrast.model.network import Network, choose_device
from textcontrast.model.saving import save_model
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import processes
from textcontrast.training.batches import Batches
from textcontrast.training.course import Contrast
from textcontrast.training.distill import Imitation, student_of
from textcontrast.training.history import Callback, History
from textcontrast.training.inputs import Inputs
from textcontrast.training.loop import fit
from textcontrast.training.memory import reusing_memory
from textcontrast.training.mining import mine_negatives
from textcontrast.training.output import Output
from textcontrast.training.parts import Parts
from textcontrast.training.recipe import Recipe
from textcontrast.training.rehearsal import Rehearsal
from textcontrast.training.resume import Checkpoints
from textcontrast.training.selection import Selection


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
    base: Checkpoint, parts: Parts, batches: Batches, recipe: Recipe, execution: Execution, output: Output
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Leave the tuned model in `output.staging`. Returns the facts of the run, and its steps."""
    started, examples = time.perf_counter(), parts.train
    device = processes.own_device(choose_device(execution.device))
    precision = _precision(execution.precision, device)
    network, tokenizer = _open_network(base, device, precision), Tokenizer(base)
    if recipe.dims and recipe.dims[0] > network.dimension:
        raise InputError(f"dims cannot exceed the model's {network.dimension} dimensions, as {recipe.dims[0]} does.")
    recipe = replace(recipe, dims=tuple(dim for dim in recipe.dims if dim < network.dimension))
    if advice := vocabulary_advice(tokenizer, examples.texts):
        log.warning(advice)
    settings = asdict(recipe) | {"dims": list(recipe.dims), "precision": precision, "processes": process_count()}

    with processes.joined(device), reusing_memory():
        if recipe.mine:
            batches.mined = processes.by_first(
                lambda: mine_negatives(examples, Encoder.of(base, str(device)), recipe.mine)
            )
        course = Contrast(Inputs(examples, batches.anchors, batches.candidates, tokenizer), batches, recipe)
        if course.tokens.truncated:
            log.info("%s cut to %d tokens", counted(course.tokens.truncated, "training text"), base.max_length)
        log.info(
            "Training %s on %s: %s loss, %s of %s, batch %d, rate %g, %s on %s",
            *(base.name, counted(len(examples), "row"), recipe.loss, counted(recipe.epochs, "epoch")),
            *(counted(batches.per_epoch, "step"), recipe.batch_size, recipe.learning_rate, precision, device),
        )
        selection = None
        if parts.held_out or recipe.blend or recipe.max_drift:
            steps = recipe.epochs * course.per_epoch
            selection = Selection(network, parts.validation, tokenizer, recipe, steps, course.work)
        data = xxhash.xxh3_128(examples.links.tobytes())
        for tokens in (course.tokens, *(selection.tokens if selection else ())):
            data.update(tokens.ids.tobytes())
        identity = settings | {"the data": data.hexdigest(), "the model": fingerprint(base)}
        timing = identity, execution.checkpoint_minutes, execution.resume
        history = History(output.run / "history.jsonl", execution.callback)
        checkpoints, for_student = (Checkpoints(path, *timing) for path in output.checkpoints)
        taught = Rehearsal(course, network, tokenizer, recipe) if selection and selection.bounded else course
        fit(network, taught, recipe, execution.memory, checkpoints, history, selection)
        chosen = selection.facts() if selection else None

        if recipe.layers:
            if process_rank() == 0:
                save_model(network, output.teacher)
            imitation, network = Imitation(network, course.tokens, recipe), student_of(network, recipe.layers)
            lesson = imitation.recipe
            log.info("Distilling: %s, rate %.2g", counted(lesson.epochs, "epoch"), lesson.learning_rate)
            fit(network, imitation, lesson, execution.memory, for_student, History(None, None))
            if selection and chosen:
                chosen["student_drift"] = selection.drift(network)
    if process_rank() == 0:
        save_model(network, output.staging)
    facts = {
        "kind": examples.kind,
        "rows": len(examples),
        "steps": len(history.steps),
        "truncated": course.tokens.truncated,
        "selection": chosen,
        "seconds": round(time.perf_counter() - started, 1),
    }
    return settings | facts, history.steps


def _open_network(base: Checkpoint, device: torch.device, precision: str) -> Network:
    if not base.unit_length:
        log.warning("%s uses dot products. The tuned model is trained for cosine similarity.", base.name)
        base = replace(base, heads=(*base.heads, None))
    return Network(base, device, None if precision == "float32" else getattr(torch, precision))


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
