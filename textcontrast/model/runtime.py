"""Embedding on a CPU with ONNX Runtime."""

import os
from threading import Lock, Semaphore
from typing import Any

import numpy as np

from textcontrast.machine import cores
from textcontrast.model.checkpoint import Checkpoint
from textcontrast.model.graph import WORDS, Graph
from textcontrast.model.tokens import Block

_MOST_THREADS_FOR_A_BLOCK = 8


def start_session(graph: Graph, threads: int) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # it would keep a plan for every shape
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in graph.arrays.values()]
    if values:
        options.add_external_initializers(list(graph.arrays), values)
    # These fused kernels are slower than the plain ones that they replace.
    slower = ["SkipLayerNormFusion", "BiasGeluFusion"]
    return onnxruntime.InferenceSession(graph.model, options, ["CPUExecutionProvider"], disabled_optimizers=slower)


class OnnxEngine:
    """Bulk work runs one block a core, small enough for that core's cache. A lone block gets all the cores."""

    padding = 0.0
    block_tokens = 384

    def __init__(self, checkpoint: Checkpoint, int8: bool) -> None:
        self.workers = cores()
        self._graph = Graph(checkpoint, int8, standalone=False)
        self.dimension = self._graph.dimension
        self._sessions: dict[tuple[int, int], Any] = {}
        self._starting, self._turns = Lock(), Semaphore(self.workers)
        self._callers: list[None] = []  # an entry for each call under way

    def __call__(self, block: Block, alone: bool) -> np.ndarray:
        self._callers.append(None)
        try:
            with self._turns:  # a server's many threads would only push each other off the cores
                threads = min(self.workers, _MOST_THREADS_FOR_A_BLOCK) if alone and len(self._callers) == 1 else 1
                return self._session(threads).run(None, {"input_ids": block.ids, WORDS: self._graph.words})[0]
        finally:
            self._callers.pop()

    def _session(self, threads: int) -> Any:
        key = os.getpid(), threads  # a session's threads do not survive a fork
        if key not in self._sessions:
            with self._starting:
                self._sessions[key] = self._sessions.get(key) or start_session(self._graph, threads)
        return self._sessions[key]
