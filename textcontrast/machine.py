"""What this process may use: cores, memory and accelerators, container limits included."""

import ctypes
import math
import os
import re
import sys
from pathlib import Path

from textcontrast.errors import InputError

_CGROUP = Path("/sys/fs/cgroup")


def _cgroup_files(*names: str) -> list[Path]:
    """The files of these names in the process's control group and those above it, any of which can set a limit."""
    membership = Path("/proc/self/cgroup")
    folders = [_CGROUP]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        folders += [_CGROUP / controllers / part.relative_to("/") for part in (Path(group), *Path(group).parents)]
    return [folder / name for folder in dict.fromkeys(folders) for name in names if (folder / name).exists()]


def cores() -> int:
    """Cores to compute on. OMP_NUM_THREADS lowers it, as it does for torch."""
    import psutil

    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for file in _cgroup_files("cpu.max", "cpu.cfs_quota_us"):
        quota, *period = file.read_text().split()
        if quota.isdigit():
            limits.append(
                math.ceil(int(quota) / int(period[0] if period else (file.parent / "cpu.cfs_period_us").read_text()))
            )
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        limits.append(int(threads))
    return max(1, min(limits))


def resident_memory() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)


def usable_memory() -> int:
    """The most that this process could hold, in bytes, counting what it holds now."""
    import psutil

    limits = [psutil.virtual_memory().available + resident_memory()]
    texts = (file.read_text().strip() for file in _cgroup_files("memory.max", "memory.limit_in_bytes"))
    return int(min(limits + [int(text) for text in texts if text.isdigit()]))


def parse_size(size: str | float | None) -> int | None:
    if size is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt])(i?)b?", str(size).strip().lower())
    if match:
        return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2]))
    if isinstance(size, str) or size < 1e6:
        raise InputError(f"memory must be a size such as 3GB or 1500MB, not {size!r}.")
    return int(size)


def process_count() -> int:
    """How many processes torchrun started, on all nodes."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1


def process_rank() -> int:
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0


def has_nvidia_driver() -> bool:
    """Asked without torch, which takes seconds to import."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
