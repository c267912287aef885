"""The training loop."""

import math
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from textcontrast.console import log, progress
from textcontrast.errors import TrainingError
from textcontrast.machine import process_count
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokens
from textcontrast.training.course import Course, Step
from textcontrast.training.history import History
from textcontrast.training.inputs import used_rows_only
from textcontrast.training.memory import Chunking, plan_chunking
from textcontrast.training.recipe import Recipe
from textcontrast.training.resume import Checkpoints, deferred_signals
from textcontrast.training.selection import Selection
from textcontrast.training.step import compute_gradients

_MAX_GRADIENT_NORM = 1.0


def rate_at(step: int, total: int, recipe: Recipe) -> float:
    """A straight line up over the warm-up, then down towards zero. No step is wasted at zero itself."""
    warm = math.ceil(recipe.warmup * total)
    return recipe.learning_rate * min((step + 1) / max(warm, 1), (total - step) / (total - max(warm, 1) + 1))


def fit(
    network: Network,
    course: Course,
    recipe: Recipe,
    memory: int | None,
    checkpoints: Checkpoints,
    history: History,
    selection: Selection | None = None,
) -> None:
    """Leaves the last step's weights in the network, or those that `selection` chooses."""
    total = recipe.epochs * course.per_epoch
    spread = _spread(network, course.tokens)
    texts = [course.tokens, *(selection.tokens if selection else [])]
    devices = [] if network.device.type == "cpu" else [network.device.index or 0]
    # The caller's random state is left as it was.
    with used_rows_only(network, texts), torch.random.fork_rng(devices, device_type=network.device.type):
        state = checkpoints.load()
        if selection:
            selection.start(state and state["selection"])
        network.train(bool(recipe.dropout))
        chunking = plan_chunking(network, course.tokens, memory, course.scores, copies=2 if selection else 0)
        trainer = _Trainer(network, recipe, chunking)
        history.start(trainer.restore(state) if state else [], total)
        number = len(history.steps)

        def save() -> None:
            history.flush()
            checkpoints.save(trainer.state() | {"history": history.steps, "selection": selection and selection.state()})

        with deferred_signals() as signals, progress(course.title, total, "steps", number, delay=0) as bar:
            while number < total and not signals:
                epoch, done = divmod(number, course.per_epoch)
                for step in course.epoch(epoch, done):
                    rate = rate_at(number, total, recipe)
                    loss = trainer.take(step, rate, number)
                    number += 1
                    history.add({"step": number, "epoch": epoch + 1, "learning_rate": rate}, loss)
                    bar.set_postfix_str(f"loss {history.recent_loss:.4f}", refresh=False)
                    bar.update()
                    if selection and number in selection.stops:
                        history.flush()  # a loss that is not finite is the better message
                        selection.judge(number)
                    # Distilling comes next, and its interruption should not cost this course.
                    if signals or checkpoints.due or (number == total and recipe.layers):
                        save()
                    if signals:
                        break
        history.flush()
        network.eval().zero_grad()
        if selection:
            selection.finish()
    network.forget_weights()
    if not _spread(network, course.tokens) >= min(1e-4, spread / 10):
        raise TrainingError("Training gave every text the same vector, so nothing was saved. Lower --learning-rate.")


class _Trainer:
    def __init__(self, network: Network, recipe: Recipe, chunking: Chunking) -> None:
        self._network, self._recipe, self._chunking = network, recipe, chunking
        matrices = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Linear)}
        self._parameters = network.trained_parameters()
        groups = [
            {"params": [p for p in self._parameters if id(p) in matrices], "weight_decay": recipe.weight_decay},
            {"params": [p for p in self._parameters if id(p) not in matrices], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        self._scaler = torch.GradScaler(network.device.type, enabled=network.autocast == torch.float16)

    def take(self, step: Step, rate: float, number: int) -> Tensor:
        loss = self._gradients(step, number)
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=self._network.device.type != "mps")
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._network.forget_weights()
        return loss

    def _gradients(self, step: Step, number: int) -> Tensor:
        losses = []

        def scaled_loss(vectors: Tensor) -> Tensor:
            losses.append(step.loss_of(vectors))
            return self._scaler.scale(losses[-1])

        (tokens, rows, _), chunking = step, self._chunking
        while True:
            self._optimizer.zero_grad()
            try:
                seed = [self._recipe.seed, number]
                compute_gradients(self._network, tokens, rows, scaled_loss, chunking, seed)
                return losses[-1].detach()
            except RuntimeError as error:
                # MPS says it in words only.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                # The other processes are already waiting for this one's share.
                if process_count() > 1 or chunking.block_tokens <= 64:
                    raise TrainingError(
                        "The device ran out of memory. Give a lower --memory or --max-length."
                    ) from error
                if chunking.kept_tokens <= chunking.block_tokens:
                    chunking.block_tokens //= 2
                chunking.kept_tokens = min(chunking.kept_tokens, int(tokens.lengths[rows].sum())) // 2
                log.info("Out of memory; trying again in smaller chunks")

    def state(self) -> dict[str, object]:
        return {
            "weights": [parameter.detach() for parameter in self._parameters],
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "chunking": asdict(self._chunking),
        }

    @torch.no_grad()
    def restore(self, state: dict) -> list[dict]:
        """Returns the steps already taken, and empties `state` so that its copy of the weights is freed."""
        for parameter, saved in zip(self._parameters, state.pop("weights"), strict=True):
            parameter.copy_(saved)
        self._network.forget_weights()
        self._optimizer.load_state_dict(state.pop("optimizer"))
        self._scaler.load_state_dict(state["scaler"])
        self._chunking.block_tokens = state["chunking"]["block_tokens"]
        log.info("Resuming after step %d", len(state["history"]))
        return list(state["history"])


@torch.no_grad()
def _spread(network: Network, tokens: Tokens) -> float:
    """How far apart a few of the shorter training texts lie; near zero once a model has collapsed."""
    shorter = np.argsort(tokens.lengths, kind="stable")[: max(8, len(tokens.lengths) // 2)]
    vectors = network(tokens.block(shorter[:: max(1, len(shorter) // 6)]))
    return float(1 - (vectors @ vectors.T).min())
