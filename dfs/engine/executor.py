"""Run tasks, on threads (`dfs.engine.local`) or on Dask (`dfs.engine.cluster`).

A task is a tuple of arguments for a module-level function. Results are consumed, and reduced, in an order that
depends on the tasks alone, so neither the number of workers nor the order of completion can change them.
"""

import hashlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from dfs.data.source import Source
from dfs.engine.read_ahead import AHEAD_BYTES, is_remote, reading_ahead
from dfs.errors import DfsError, readable_size
from dfs.numerics.geometry import LARGEST_BATCH, batch_size, batches

if TYPE_CHECKING:
    from dfs.store.checkpoint import Checkpoint

Handle = Any  # a value kept where tasks run; among a task's arguments, it arrives as that value
Task = tuple[Any, ...]
Combine = Callable[[Any, Any], Any]

_LEAVES_PER_SAVE = 8
_HELD_SHARE = 0.1  # of a run's memory; larger tables wait on disk


def add(a: Any, b: Any) -> Any:
    """Add two arrays, or two named tuples of them, field by field: the usual way to combine."""
    return type(a)(*map(add, a, b)) if isinstance(a, tuple) else a + b


def fold(items: Iterable[Any], combine: Combine) -> Any:
    """Combine ``items`` as a binary tree. Folding aligned runs of 2^k first gives the very same tree."""
    stack: list[Any] = []
    for count, item in enumerate(items, 1):
        while count % 2 == 0:
            item, count = combine(stack.pop(), item), count // 2
        stack.append(item)
    total = stack.pop()
    while stack:
        total = combine(stack.pop(), total)
    return total


def _fold_run(function: Callable[..., Any], combine: Combine, run: Iterable[Task]) -> Any:
    return fold(starmap(function, run), combine)


def _fold_runs(
    function: Callable[..., Any], combine: Combine, runs: Sequence[Sequence[Task]], ahead: bool
) -> list[Any]:
    if not ahead:
        return [_fold_run(function, combine, run) for run in runs]
    with closing(reading_ahead(list(chain(*runs)))) as tasks:
        return [_fold_run(function, combine, islice(tasks, len(run))) for run in runs]


def _fold_leaf(function: Callable[..., Any], combine: Combine, run: Sequence[Task], ahead: bool) -> Any:
    return _fold_runs(function, combine, [run], ahead)[0]


class Executor(ABC):
    """Where a run's tasks go.

    Functions given to `map`, `reduce` and `accumulate` return an array or a named tuple of arrays, so that a
    checkpoint can hold the result. They never change their arguments.
    """

    n_threads: int
    memory: int  # the bytes that all tasks together may use
    task_memory: int  # the bytes that one task may use
    task_share: int  # the bytes that a task should plan for, where it has a choice
    latency = 0.0  # about how many seconds a round trip to a task takes
    is_cluster = False  # for the engine alone: methods plan by the quantities above

    def __init__(self, progress: bool) -> None:
        self.progress = progress
        self.checkpoint: Checkpoint | None = None
        self._n_stages, self._plan_id = 0, ""
        self._most_required = 0

    @abstractmethod
    def put(self, value: Any) -> Handle:
        """Send a value that many tasks need, once."""

    def share(self, value: Any) -> Handle:
        """Like `put`, for a value that is small beside what its tasks read. They may be batched, and run anywhere."""
        return self.put(value)

    @abstractmethod
    def get(self, handle: Handle) -> Any:
        """Return a handle's value."""

    @abstractmethod
    def _stream(self, name: str, function: Callable[..., Any], tasks: Sequence[Task], fetch: bool) -> Iterator[Any]:
        """Yield each task's handle or, to ``fetch``, its value, in order, without letting unused results pile up."""

    @abstractmethod
    def _combine(self, combine: Combine, a: Handle, b: Handle) -> Handle: ...

    @abstractmethod
    def _spiller(self, n_bytes: int) -> Callable[[Any], Any]: ...

    def _can_batch(self, task: Task) -> bool:
        return True

    def _reads_ahead(self, task: Task) -> bool:
        room = self.task_memory if self.is_cluster else self.memory // self.n_threads
        return self._most_required + AHEAD_BYTES <= room and is_remote(task)

    def blind_to(self, source: Source) -> list[str]:
        """Return the workers that do not find a source in storage as this process does."""
        return []

    def persist(self, array: Any, block: tuple[int, int]) -> dict[tuple[int, ...], Handle]:
        """Compute a Dask array on a cluster, in blocks of this shape, and return them by position."""
        raise NotImplementedError

    def require_held(
        self, n_bytes: int, what: str, remedy: str = "Pass a scheduler, whose workers can spill to disk"
    ) -> None:
        """Refuse results that must all be held at once, if they cannot be. Dask's workers spill them to disk."""
        if not self.is_cluster and n_bytes > self.memory:
            raise DfsError(
                f"{what} takes about {readable_size(n_bytes)}, but this run has {readable_size(self.memory)} of "
                f"memory. {remedy}."
            )

    def is_large(self, n_bytes: int) -> bool:
        """Return whether a table of this size should wait on disk between tasks."""
        return n_bytes > _HELD_SHARE * self.memory

    def spiller_if_large(self, n_bytes: int) -> Callable[[Any], Any]:
        """Return what a task applies to its block of a table of this size, before the block is held."""
        return self._spiller(n_bytes) if self.is_large(n_bytes) else np.asarray

    def require(self, memory: int, what: str, remedy: str = "") -> None:
        """Refuse work whose tasks need more memory than they would have. What is left over may serve to read ahead."""
        self._most_required = max(self._most_required, memory)
        if memory > self.task_memory:
            more = "Give the workers more memory or fewer threads" if self.is_cluster else "Raise `memory`"
            raise DfsError(
                f"{what} needs {readable_size(memory)} of memory per task, but each task has "
                f"{readable_size(self.task_memory)}. {more}{', or ' + remedy if remedy else ''}."
            )

    @contextmanager
    def saving_to(self, checkpoint: "Checkpoint | None") -> Iterator[None]:
        """Within this context, save results to ``checkpoint`` and reuse those that it holds."""
        self.checkpoint, self._n_stages, self._plan_id = checkpoint, 0, ""
        try:
            yield
        finally:
            self.checkpoint = None

    def follow(self, plan: object) -> None:
        """Tie the coming stages' saved results to ``plan``, where a run's tasks depend on the workers it has."""
        self._plan_id = hashlib.sha1(repr(plan).encode()).hexdigest()[:12] + "-"

    def map(self, name: str, function: Callable[..., Any], tasks: Sequence[Task]) -> Iterator[Any]:
        """Yield each task's result, in order."""
        return self.reduce(name, function, [[task] for task in tasks])

    def reduce(
        self, name: str, function: Callable[..., Any], groups: Sequence[Sequence[Task]], combine: Combine = add
    ) -> Iterator[Any]:
        """Yield, for each group of tasks, its combined result. For small results, such as one value per column."""
        stage, size = self._open_stage(name, groups, LARGEST_BATCH)
        runs = [batches(group, size) for group in groups]
        flat = [run for group in runs for run in group]
        pending = self._unfinished(stage, flat)
        bundles = batches(list(pending.values()), size // max(map(len, flat), default=1))
        tasks = [(function, combine, bundle, self._reads_ahead(bundle[0][0])) for bundle in bundles]
        fresh = chain.from_iterable(self._tracked(name, _fold_runs, tasks, fetch=True))

        def values() -> Iterator[Any]:
            for i in range(len(flat)):
                yield self._save(stage, i, next(fresh)) if i in pending else self._load(stage, i)

        results = values()
        return (fold(islice(results, len(group)), combine) for group in runs)

    def accumulate(
        self,
        name: str,
        function: Callable[..., Any],
        groups: Sequence[Sequence[Task]],
        combine: Combine = add,
        most: int = 1,
    ) -> list[Handle]:
        """Like `reduce`, for large results such as Gram matrices, which are combined and kept on the workers.

        Up to ``most`` tasks, a power of two, run as one. That saves sending results, and does not change the total.
        """
        stage, size = self._open_stage(name, groups, most)
        runs = [batches(batches(group, size), _LEAVES_PER_SAVE) for group in groups]
        flat = [run for group in runs for run in group]
        pending = self._unfinished(stage, flat)
        tasks = [(function, combine, leaf, self._reads_ahead(leaf[0])) for run in pending.values() for leaf in run]
        leaves = self._tracked(name, _fold_leaf, tasks)

        def join(a: Handle, b: Handle) -> Handle:
            return self._combine(combine, a, b)

        def save_all_but(count: int) -> None:
            while len(unsaved) > count:
                number, handle = unsaved.popleft()
                self._save(stage, number, self.get(handle))

        def subtree(i: int) -> Handle:
            if i not in pending:
                return self.put(self._load(stage, i))
            handle = fold(islice(leaves, len(flat[i])), join)
            if self.checkpoint:
                unsaved.append((i, handle))
                save_all_but(self.n_threads // 2)  # waiting for the latest would leave the workers idle
            return handle

        unsaved: deque[tuple[int, Handle]] = deque()
        subtrees = map(subtree, range(len(flat)))
        totals = [fold(islice(subtrees, len(group)), join) for group in runs]
        save_all_but(0)
        return totals

    def hold(self, name: str, function: Callable[..., Any], tasks: Sequence[Task]) -> Iterator[Handle]:
        """Yield each task's result, in order, as a handle for later tasks. Checkpoints leave these out."""
        return self._tracked(name, function, tasks)

    def _tracked(
        self, name: str, function: Callable[..., Any], tasks: Sequence[Task], fetch: bool = False
    ) -> Iterator[Any]:
        stream = self._stream(name, function, tasks, fetch)
        if not self.progress:
            yield from stream
            return
        from tqdm import tqdm

        with tqdm(desc=name, total=len(tasks), unit="task", leave=False, disable=None) as bar:
            for count, handle in enumerate(stream, 1):
                bar.update()
                if count == len(tasks):
                    bar.close()  # the consumer need not come back after the last result
                yield handle

    def _open_stage(self, name: str, groups: Sequence[Sequence[Task]], most: int) -> tuple[str, int]:
        """Name the next stage, and choose how many of its tasks run as one: as before, if it has saved results."""
        self._n_stages += 1
        count = sum(map(len, groups))
        if not (count and self._can_batch(groups[0][0])):
            most = 1
        stem = f"{self._plan_id}{self._n_stages}-{name.replace(' ', '-')}-{count}-by"
        saved = (1 << k for k in range(most.bit_length()) if self.checkpoint and f"{stem}{1 << k}" in self.checkpoint)
        size = next(saved, min(most, batch_size(count, self.n_threads, count > 0 and is_remote(groups[0][0]))))
        return f"{stem}{size}", size

    def _unfinished(self, stage: str, runs: list[Any]) -> dict[int, Any]:
        done = self.checkpoint.finished(stage) if self.checkpoint else set()
        return {i: run for i, run in enumerate(runs) if i not in done}

    def _save(self, stage: str, number: int, value: Any) -> Any:
        if self.checkpoint:
            self.checkpoint.save(stage, number, value)
        return value

    def _load(self, stage: str, number: int) -> Any:
        assert self.checkpoint
        return self.checkpoint.load(stage, number)
