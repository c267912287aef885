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
from textcontrast.training.batches import Batch, Batches
from textcontrast.training.history import History
from textcontrast.training.inputs import Inputs, used_rows_only
from textcontrast.training.memory import Chunking, plan_chunking
from textcontrast.training.objective import batch_loss
from textcontrast.training.recipe import Recipe
from textcontrast.training.resume import Checkpoints, deferred_signals
from textcontrast.training.step import compute_gradients

_MAX_GRADIENT_NORM = 1.0


def rate_at(step: int, total: int, recipe: Recipe) -> float:
    """A straight line up over the warm-up, then down towards zero. No step is wasted at zero itself."""
    warm = math.ceil(recipe.warmup * total)
    return recipe.learning_rate * min((step + 1) / max(warm, 1), (total - step) / (total - max(warm, 1) + 1))


def fit(
    network: Network,
    inputs: Inputs,
    batches: Batches,
    recipe: Recipe,
    memory: int | None,
    checkpoints: Checkpoints,
    history: History,
) -> None:
    total = recipe.epochs * batches.per_epoch
    spread = _spread(network, inputs.tokens)
    devices = [] if network.device.type == "cpu" else [network.device.index or 0]
    # The caller's random state is left as it was.
    with used_rows_only(network, inputs.tokens), torch.random.fork_rng(devices, device_type=network.device.type):
        network.train()
        first = next(batches.epoch(0))
        chunking = plan_chunking(network, inputs.tokens, memory, len(first.anchors) * len(first.candidates))
        trainer = _Trainer(network, inputs, recipe, chunking)
        state = checkpoints.load()
        history.start(trainer.restore(state) if state else [])
        step = len(history.steps)
        with deferred_signals() as signals, progress("Training", total, "steps", step, delay=0) as bar:
            while step < total and not signals:
                epoch, done = divmod(step, batches.per_epoch)
                for batch in batches.epoch(epoch, done):
                    rate = rate_at(step, total, recipe)
                    loss = trainer.step(batch, rate, step)
                    step += 1
                    history.add({"step": step, "epoch": epoch + 1, "learning_rate": rate}, loss)
                    bar.set_postfix_str(f"loss {history.recent_loss:.4f}", refresh=False)
                    bar.update()
                    if signals or checkpoints.due:
                        history.flush()
                        checkpoints.save(trainer.state() | {"history": history.steps})
                    if signals:
                        break
        history.flush()
    network.eval().zero_grad()
    if not _spread(network, inputs.tokens) >= min(1e-4, spread / 10):
        raise TrainingError("Training gave every text the same vector, so nothing was saved. Lower --learning-rate.")


class _Trainer:
    def __init__(self, network: Network, inputs: Inputs, recipe: Recipe, chunking: Chunking) -> None:
        self._network, self._inputs, self._recipe, self._chunking = network, inputs, recipe, chunking
        matrices = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Linear)}
        self._parameters = network.trained_parameters()
        groups = [
            {"params": [p for p in self._parameters if id(p) in matrices], "weight_decay": recipe.weight_decay},
            {"params": [p for p in self._parameters if id(p) not in matrices], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        self._scaler = torch.GradScaler(network.device.type, enabled=network.autocast == torch.float16)

    def step(self, batch: Batch, rate: float, number: int) -> Tensor:
        loss = self._gradients(batch, number)
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=self._network.device.type != "mps")
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._network.forget_weights()
        return loss

    def _gradients(self, batch: Batch, number: int) -> Tensor:
        losses = []

        def scaled_loss(vectors: Tensor) -> Tensor:
            losses.append(batch_loss(self._recipe, batch, *vectors.tensor_split([len(batch.anchors)])))
            return self._scaler.scale(losses[-1])

        rows, chunking = self._inputs.rows(batch.anchors, batch.candidates), self._chunking
        while True:
            self._optimizer.zero_grad()
            try:
                seed = [self._recipe.seed, number]
                compute_gradients(self._network, self._inputs.tokens, rows, scaled_loss, chunking, seed)
                return losses[-1].detach()
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(
                    error
                ):  # as MPS says it
                    raise
                # The other processes are already waiting for this one's share.
                if process_count() > 1 or chunking.block_tokens <= 64:
                    raise TrainingError(
                        "The device ran out of memory. Give a lower --memory or --max-length."
                    ) from error
                if chunking.kept_tokens <= chunking.block_tokens:
                    chunking.block_tokens //= 2
                chunking.kept_tokens = min(chunking.kept_tokens, int(self._inputs.tokens.lengths[rows].sum())) // 2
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
