"""Choosing what to save: a checkpoint, and how much of it to blend with the base weights."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from textcontrast.console import log
from textcontrast.data.examples import Examples
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokenizer
from textcontrast.training import processes
from textcontrast.training.drift import DRIFT_BOUND, Probe
from textcontrast.training.recipe import Recipe
from textcontrast.training.validation import sized_validation

_BLEND_STEPS = 20  # blends are multiples of 0.05
_SMALLER_BLENDS = (0.7, 0.4)  # of the best checkpoint's
# Embedding a token costs a third of training on it, so this many for each trained one are a fifth of a run.
_BUDGET = 0.75
_PROBES_A_CHECKPOINT = 3
_NOISE = 0.15  # about how much one query's score differs between two checkpoints by chance
_AMPLE_TOKENS = 4000  # of one scoring; with less, only the last checkpoint is tried


@dataclass
class Trial:
    step: int
    blend: float  # the tuned weights' share
    drift: float
    score: float | None


class Selection:
    """Each checkpoint gets the largest blend within the drift bound, and the best one is tried with smaller blends."""

    def __init__(
        self, network: Network, examples: Examples | None, tokenizer: Tokenizer, recipe: Recipe, steps: int, work: int
    ) -> None:
        """`work` is the number of tokens that all steps together train on."""
        self._network, self._recipe = network, recipe
        self._probe = Probe(tokenizer)
        started = time.perf_counter()
        skilled = processes.from_first(self._probe.remember(network))
        self._bound = recipe.max_drift or (DRIFT_BOUND if skilled and recipe.blend is None else 1)
        self._bound = self._bound if self._bound < 1 else math.inf
        examples = examples if recipe.blend is None else None
        for checkpoints in (3, 1) if examples else (1,):
            probing = (1 + _PROBES_A_CHECKPOINT * checkpoints + len(_SMALLER_BLENDS)) * len(self._probe.tokens.ids)
            budget = max(_BUDGET * work - probing, _BUDGET * work / 2) / (1 + checkpoints + len(_SMALLER_BLENDS))
            if budget >= _AMPLE_TOKENS:
                break
        self._validation = sized_validation(examples, tokenizer, recipe.dims, budget) if examples else None
        checkpoints = checkpoints if self._validation else 1
        self.stops = {math.ceil(steps * (number + 1) / checkpoints) for number in range(checkpoints)}
        self.tokens = [self._probe.tokens, *([self._validation.tokens] if self._validation else [])]
        self._trials: list[Trial] = []
        self._base: list[Tensor] = []
        self._best: list[Tensor] = []  # the best checkpoint's own weights, before blending
        self._chosen = Trial(0, 0.0, 0.0, None)
        self._seconds = time.perf_counter() - started
        if not self._validation and recipe.blend is None:
            log.info("There is no validation part, so the last step is kept, at the largest blend that drift allows")

    @property
    def bounded(self) -> bool:
        return self._bound < math.inf

    def drift(self, network: Network) -> float:
        return processes.from_first(self._probe.drift(network))

    def start(self, state: dict[str, Any] | None) -> None:
        """To be called while the network still holds the base weights. `state` is that of an interrupted run."""
        with self._judging():
            self._base = self._weights()
            if state:
                self._best, self._chosen = state["best"], Trial(**state["chosen"])
                self._trials = [Trial(**trial) for trial in state["trials"]]
            else:
                self._trials = [Trial(0, 0.0, 0.0, self._score())]

    def judge(self, step: int) -> None:
        with self._judging():
            tuned = self._weights()
            blend = self._recipe.blend or 1.0
            while (drift := self._drift(tuned, blend)) > self._bound:
                # Drift grows about as the square of the blend.
                closer = math.floor(_BLEND_STEPS * blend * math.sqrt(self._bound / drift) + 0.5)
                blend = min(closer, round(_BLEND_STEPS * blend) - 1) / _BLEND_STEPS
            if self._record(Trial(step, blend, drift, self._score())):
                self._best = tuned
            self._load(tuned, 1.0)

    def finish(self) -> None:
        """Leave the chosen weights in the network."""
        with self._judging():
            step, largest = self._chosen.step, self._chosen.blend
            for share in _SMALLER_BLENDS if self._validation else ():
                blend = round(largest * share, 2)
                drift = self._drift(self._best, blend)
                if drift > self._bound or not self._record(Trial(step, blend, drift, self._score())):
                    break
            if self._validation and (self._chosen.score or 0) <= (self._trials[0].score or 0):
                self._chosen = self._trials[0]
            self._load(self._best, self._chosen.blend)

    def facts(self) -> dict[str, Any]:
        task = self._validation and self._validation.task
        return asdict(self._chosen) | {
            "max_drift": self._bound if self.bounded else None,
            "validation": task and {"metric": task.metric, **task.size},
            "trials": [asdict(trial) for trial in self._trials],
            "seconds": round(self._seconds, 1),
        }

    def state(self) -> dict[str, Any]:
        return {"best": self._best, "chosen": asdict(self._chosen), "trials": list(map(asdict, self._trials))}

    def _record(self, trial: Trial) -> bool:
        """Whether it takes the lead. A later checkpoint that gains on the base does so unless it is clearly behind."""
        self._trials.append(trial)
        score, best, base = (t.score or 0.0 for t in (trial, self._chosen, self._trials[0]))
        later = trial.step > self._chosen.step and score > base
        noise = _NOISE / math.sqrt(len(self._validation.task.queries)) if later and self._validation else 0.0
        if self._chosen.score is None or score + noise >= best:
            self._chosen = trial
        return self._chosen is trial

    # The first process's figures count, so that all take the same turns.
    def _score(self) -> float | None:
        return processes.from_first(self._validation.score(self._network)) if self._validation else None

    def _drift(self, tuned: list[Tensor], blend: float) -> float:
        self._load(tuned, blend)
        return self.drift(self._network) if blend else 0.0

    def _weights(self) -> list[Tensor]:
        return [parameter.detach().to("cpu", copy=True) for parameter in self._network.trained_parameters()]

    def _load(self, tuned: list[Tensor], blend: float) -> None:
        for parameter, start, end in zip(self._network.trained_parameters(), self._base, tuned, strict=True):
            parameter.copy_(start.lerp(end, blend))  # exact at 0 and at 1
        self._network.forget_weights()

    @contextmanager
    def _judging(self) -> Iterator[None]:
        started, training = time.perf_counter(), self._network.training
        self._network.eval()
        with torch.no_grad():
            yield
        self._network.train(training)
        self._seconds += time.perf_counter() - started
