"""A pool of kernels. Importing the library takes longer than a small chapter, so kernels start early and are reused."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from riskbook.runner.notebook import Notebook

if TYPE_CHECKING:
    from riskbook.runner.launching import ChapterKernel


class KernelPool:
    """Kernels for `notebooks`. The first kernel starts immediately."""

    def __init__(self, notebooks: Sequence[Notebook]) -> None:
        self._pending = list(notebooks)
        # A Unix socket's path is limited to about 100 bytes.
        is_too_long = os.name == "posix" and len(os.fsencode(tempfile.gettempdir())) > 60
        self._socket_directory = tempfile.TemporaryDirectory(dir="/tmp" if is_too_long else None)
        # Unnamed, because a kernel starts before the run directory exists and its output may hold patient data.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._log_path: Path | None = None
        # jupyter_client needs an event loop, and the calling thread's is not ours to close.
        self._thread = ThreadPoolExecutor(1)
        self._lock, self._is_cancelled = threading.Lock(), False
        self._busy: dict[ChapterKernel, bool] = {}  # the value is True if the kernel may be reused
        self._idle = [self._start_kernel(notebooks[:1])] if notebooks else []

    def _start_kernel(self, notebooks: Sequence[Notebook]) -> Future[ChapterKernel]:
        from riskbook.runner.launching import start_kernel

        imports = list(dict.fromkeys(name for notebook in notebooks for name in notebook.imports))
        return self._thread.submit(start_kernel, Path(self._socket_directory.name), imports, self._log)

    @contextmanager
    def acquire_kernel(self, notebook: Notebook, log_path: Path, is_reusable: bool) -> Iterator[ChapterKernel]:
        """Yield a kernel with a clean state. Thread-safe.

        The kernel is shut down afterwards if the block raises or `is_reusable` is False. A user's chapter is not
        reusable, because it can change state that `reset_kernel` does not restore.
        """
        with self._lock:
            if self._is_cancelled:
                raise KeyboardInterrupt
            self._log_path = log_path
            self._pending = [other for other in self._pending if other.name != notebook.name]
            # The most recently used kernel is the most likely to have a worker pool.
            future = self._idle.pop() if self._idle else self._start_kernel([notebook])
            self._busy[kernel := future.result()] = is_reusable
            # A second reusable kernel starts only on demand, since its imports would compete with the workers'.
            if self._pending and not self._idle and not any(self._busy.values()):
                self._idle.append(self._start_kernel(self._pending))
        is_clean = False
        try:
            yield kernel
            is_clean = is_reusable and bool(self._pending) and kernel.reset_state()
        finally:
            kernel.close_client()
            with self._lock:
                del self._busy[kernel]
                if is_clean:
                    self._idle.append(future)
            if not is_clean:
                kernel.close()

    def cancel_all(self) -> None:
        """Terminate the busy kernels. The thread that acquired each one then gets DeadKernelError and closes it."""
        with self._lock:
            self._is_cancelled = True
            for kernel in self._busy:
                self._call_in_thread(kernel.terminate_processes)

    def _call_in_thread(self, function: Callable[[], None]) -> None:
        from riskbook.runner.launching import manage_event_loop

        self._thread.submit(manage_event_loop()(function)).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        with self._socket_directory, self._log, self._thread:
            for future in self._idle:
                self._call_in_thread(future.result().close)
            if self._log_path:
                self._log.seek(0)
                with suppress(OSError), self._log_path.open("ab") as log:  # a full disk is reported by the run
                    shutil.copyfileobj(self._log, log)
