"""Training across the processes that torchrun starts. With one process, each of these does nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar, cast

import torch
from torch import Tensor, distributed

from textcontrast.machine import process_count, process_rank

T = TypeVar("T")

_LONGEST_WAIT = timedelta(hours=12)  # the others wait while the first mines; torchrun itself notices one that dies


def own_device(device: torch.device) -> torch.device:
    several = process_count() > 1
    if device.type != "cuda":
        return torch.device("cpu") if several else device
    # Seeds and NCCL act on the current device.
    torch.cuda.set_device(number := int(os.environ.get("LOCAL_RANK", 0)) if several else device.index or 0)
    return torch.device("cuda", number)


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if process_count() == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def add_up(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor with its sum over all processes."""
    if process_count() > 1:
        for pending in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
            pending.wait()


def from_first(value: T) -> T:
    """The first process's value, for nodes that share no disk."""
    box = [value]
    if process_count() > 1:
        distributed.broadcast_object_list(box)
    return box[0]


def by_first(work: Callable[[], T]) -> T:
    """The first process alone does the work, and all get its result."""
    return cast(T, from_first(work() if process_rank() == 0 else None))
