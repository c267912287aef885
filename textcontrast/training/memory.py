"""How many tokens go through the network at once, and how many keep their graph."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from textcontrast.errors import InputError
from textcontrast.machine import resident_memory, usable_memory
from textcontrast.model.network import Network
from textcontrast.model.tokens import Tokens

_FRAGMENTATION = 1.5  # what the allocator holds for each byte of live graph
_BYTES_PER_SCORE = 64  # the loss's matrices and their gradients


@dataclass
class Chunking:
    block_tokens: int  # it sets the order of sums and the dropout masks, so a resumed run reuses it
    kept_tokens: int  # blocks beyond these are run twice; the result is the same


def plan_chunking(network: Network, tokens: Tokens, limit: int | None, scores: int, copies: int = 0) -> Chunking:
    """`limit` is for the whole process or, on a GPU, its share of the card.

    `scores` is a batch's number of them, and `copies` counts those of the weights that the host will also hold.
    """
    per_token = _graph_bytes_per_token(network, tokens) * _FRAGMENTATION
    weights = sum(parameter.nbytes for parameter in network.parameters())
    if network.device.type == "cuda":
        used = torch.cuda.memory_reserved(network.device)
        most, block = used + 0.9 * torch.cuda.mem_get_info(network.device)[0], 32768
    else:
        used = resident_memory() + copies * weights
        most, block = usable_memory() / int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 2048
    # Weights that are still only mapped, their gradients, Adam's two moments, and the step's own copies.
    fixed = used + 4.5 * weights + _BYTES_PER_SCORE * scores + 100e6
    room = min(limit or most, most) - fixed
    if _BYTES_PER_SCORE * scores > most:
        raise InputError(f"The loss alone would take {_BYTES_PER_SCORE * scores / 1e9:.0f}GB. Lower --batch-size.")
    longest = int(tokens.lengths.max())
    if limit and limit - fixed < 2 * longest * per_token:
        needed = (fixed + 2 * longest * per_token) / 1e9 + 0.1
        raise InputError(
            f"This model and data need about {needed:.1f}GB to train. Raise --memory, or lower --max-length."
        )
    while block > longest and 1.5 * block * per_token > room:
        block //= 2
    if not limit and network.device.type != "cuda":
        room /= 2  # a laptop has other work to do
    return Chunking(block, max(0, int(room / per_token - block / 2)))


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep glibc from returning each step's freed graph to the system, only to fault it in again page by page."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    trim_threshold, mmap_threshold = -1, -3
    libc.mallopt(mmap_threshold, 32 << 20)
    libc.mallopt(trim_threshold, (1 << 31) - 1)
    try:
        yield
    finally:
        libc.mallopt(trim_threshold, 64 << 20)  # with the line above, where glibc's own adjustment ends up
        libc.malloc_trim(0)


def _graph_bytes_per_token(network: Network, tokens: Tokens) -> float:
    """Measured on the longest text, so that it holds for any architecture."""
    block = tokens.block(np.array([tokens.lengths.argmax()]))
    saved: dict[int, int] = {}

    def record(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.nbytes
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        network(block)
    for parameter in network.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(saved.values()) / block.ids.size
