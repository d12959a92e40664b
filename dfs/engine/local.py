"""The executor for this machine."""

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from dfs.engine.executor import Combine, Executor, Handle, Task
from dfs.engine.machine import reusing_freed_memory, single_blas_thread
from dfs.engine.retries import retried
from dfs.engine.spill import spill
from dfs.errors import DfsError, readable_size


class LocalExecutor(Executor):
    """Threads of this process. A handle is the value itself."""

    def __init__(self, n_threads: int, memory: int, progress: bool, cleanup: ExitStack) -> None:
        super().__init__(progress)
        self.n_threads, self.memory, self.task_memory = n_threads, memory, memory
        self.task_share = min(memory // 8, 2**30)  # threads share their memory with each other and with held results
        self._cleanup = cleanup
        self._pool = ThreadPoolExecutor(n_threads, thread_name_prefix="dfs")
        cleanup.callback(self._pool.shutdown, cancel_futures=True)
        self._ended = threading.Event()
        cleanup.callback(self._ended.set)  # before the pool is waited for
        cleanup.enter_context(single_blas_thread())
        cleanup.enter_context(reusing_freed_memory())

    def put(self, value: Any) -> Handle:
        return value

    def get(self, handle: Handle) -> Any:
        return handle

    def require(self, memory: int, what: str, remedy: str = "") -> None:
        """Run fewer tasks at once where that makes them fit."""
        super().require(memory, what, remedy)
        self.n_threads = min(self.n_threads, self.memory // max(memory, 1))

    def scratch(self, n_bytes: int) -> Path:
        """Return a new temporary folder that lasts as long as the run, if its disk has room."""
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dfs-")))
        if n_bytes > (free := shutil.disk_usage(folder).free):
            raise DfsError(
                f"This run needs {readable_size(n_bytes)} of scratch space, but {folder.parent} has "
                f"{readable_size(free)} free. Set TMPDIR to a folder on a larger disk."
            )
        return folder

    def _combine(self, combine: Combine, a: Handle, b: Handle) -> Handle:
        return combine(a, b)

    def _spiller(self, n_bytes: int) -> Callable[[Any], Any]:
        folder = self.scratch(n_bytes)
        return partial(spill, folder=lambda: folder)

    def _stream(self, name: str, function: Callable[..., Any], tasks: Sequence[Task], fetch: bool) -> Iterator[Any]:
        function = partial(retried, function, stop=self._ended)
        if len(tasks) == 1 or self.n_threads == 1:
            yield from starmap(function, tasks)
            return
        slots = threading.Semaphore(self.n_threads)

        def run(task: Task) -> Any:
            with slots, single_blas_thread():
                return function(*task)

        started: deque[Future[Any]] = deque()
        for task in tasks:
            started.append(self._pool.submit(run, task))
            if len(started) >= 2 * self.n_threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
