"""The cores and memory that a run may take of this machine: its part of a container, a Slurm job or a joblib pool."""

import math
import multiprocessing
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import NamedTuple, TypeAlias

import joblib
import psutil

from dfs.errors import DfsError

Memory: TypeAlias = int | float | str | None

_USABLE_SHARE = 0.7  # the rest is for the user's own data, and for the interpreter
_LEAST_MEMORY = 10**6  # less than this is a size whose unit was forgotten
_SIZE = re.compile(r"(?P<number>[\d.]+(?:e\+?\d+)?) *(?:(?P<prefix>[kmgt])(?P<binary>i)?)?b?", re.IGNORECASE)


class Limits(NamedTuple):
    """What one run may use."""

    n_threads: int
    memory: int


def local_limits(n_jobs: int | None = None, memory: Memory = None) -> Limits:
    """Check ``n_jobs`` and ``memory``, and put this run's share of the machine in place of either that is None."""
    n_cores, n_bytes = _allowed()
    n_sharing = _sibling_processes() * _sibling_threads()
    share = int(_USABLE_SHARE * n_bytes / n_sharing)
    n_threads = _count_threads(n_jobs, max(1, n_cores // n_sharing))
    return Limits(n_threads, share if memory is None else min(_parse_memory(memory), n_bytes))


def _count_threads(n_jobs: int | None, n_cores: int) -> int:
    if n_jobs is None:
        n_jobs = joblib.parallel.get_active_backend()[1] or -1  # as set by `joblib.parallel_config`
    if not isinstance(n_jobs, Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise DfsError(f"n_jobs is {n_jobs!r}; it must be a number of threads, or -1 for every core.")
    return int(n_jobs) if int(n_jobs) > 0 else max(1, n_cores + 1 + int(n_jobs))


def _parse_memory(memory: Memory) -> int:
    n_bytes = float(memory) if isinstance(memory, Real) else math.nan
    if isinstance(memory, str) and (size := _SIZE.fullmatch(memory.strip())):
        power = " kmgt".index((size["prefix"] or " ").lower())
        with suppress(ValueError):
            n_bytes = float(size["number"]) * (1024 if size["binary"] else 1000) ** power
    if not _LEAST_MEMORY <= n_bytes < math.inf:
        raise DfsError(f"memory is {memory!r}; it must be at least 1 MB, as a number of bytes or as text like '4GB'.")
    return int(n_bytes)


def _allowed() -> tuple[int, int]:
    """Return the cores and bytes that this process and its siblings have between them."""
    found = [_machine(), _slurm_job()]
    return math.ceil(min(cores for cores, _ in found)), int(min(n_bytes for _, n_bytes in found))


@cache
def _machine() -> tuple[float, float]:
    n_cores, n_bytes = cgroup_limits(Path("/"))
    return min(n_cores, joblib.cpu_count()), min(n_bytes, psutil.virtual_memory().total)


def _slurm_job() -> tuple[float, float]:
    # Many sites enforce these by polling, and not through cgroups.
    def granted(name: str) -> float:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() and int(text) else math.inf  # 0 stands for the whole node

    n_cores = min(granted("CPUS_PER_TASK"), granted("CPUS_ON_NODE"))
    return n_cores, 2**20 * min(granted("MEM_PER_NODE"), granted("MEM_PER_CPU") * n_cores)


def cgroup_limits(root: Path) -> tuple[float, float]:
    """Return the cores and bytes that this process's control groups allow, of version 1 or 2, or infinity."""
    n_cores = n_bytes = math.inf
    for folder in _cgroup_folders(root):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            n_bytes = min([n_bytes, *_numbers(folder / name)])
        quota = [n for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for n in _numbers(folder / name)]
        if len(quota) == 2:  # microseconds in each period, and the period; without a limit, only the latter
            n_cores = min(n_cores, quota[0] / quota[1])
    return n_cores, n_bytes


def _cgroup_folders(root: Path) -> Iterator[Path]:
    """Yield each group's folder and those above it. A container sees only the topmost, which is then its own."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or {"cpu", "memory"} & set(controllers.split(",")):
                group = Path(name.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    with suppress(OSError):
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    return []


def _unnumbered(text: str) -> str:
    return re.sub(r"\d+", "", text)


def _sibling_processes() -> int:
    """Return the size of the pool that this process works in. No pool tells its workers, so count the like ones."""
    if multiprocessing.parent_process() is None:
        return 1
    commands = []
    with suppress(psutil.Error):
        for sibling in psutil.Process(os.getppid()).children():
            with suppress(psutil.Error):  # it has just ended
                commands.append(_unnumbered(" ".join(sibling.cmdline())))
    return max(1, commands.count(_unnumbered(" ".join(psutil.Process().cmdline()))))


def _sibling_threads() -> int:
    """Return the size of the joblib thread pool that this thread works in."""
    if not joblib.parallel.get_active_backend()[0].nesting_level:
        return 1
    names = [_unnumbered(thread.name) for thread in threading.enumerate()]
    return max(1, names.count(_unnumbered(threading.current_thread().name)))
