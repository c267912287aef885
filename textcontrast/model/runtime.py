"""Embedding on a CPU with ONNX Runtime."""

import os
from typing import Any

import numpy as np

from textcontrast.machine import cores
from textcontrast.model.checkpoint import Checkpoint
from textcontrast.model.graph import WORDS, Graph
from textcontrast.model.tokens import Block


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
    """One single-threaded worker a core, on blocks small enough to stay in that core's cache."""

    padding = 0.0
    block_tokens = 384

    def __init__(self, checkpoint: Checkpoint, int8: bool) -> None:
        self.workers = cores()
        graph = Graph(checkpoint, int8, standalone=False)
        self._words = graph.words
        self._session = start_session(graph, int(os.environ.get("XT", 1)))

    def __call__(self, block: Block) -> np.ndarray:
        return self._session.run(None, {"input_ids": block.ids, WORDS: self._words})[0]
