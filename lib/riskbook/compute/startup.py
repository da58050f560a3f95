"""Process settings for kernels and workers."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module

from riskbook.errors import UserError

# Fits are single-threaded and run in parallel: nested threads oversubscribe the cores and change rounding.
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# At Python's default threshold, garbage collection takes a large proportion of the import time.
GC_THRESHOLD = 100_000


def initialize_worker(parent_pid: int) -> None:
    """Initialize a worker. It exits when `parent_pid` does, so that no orphan keeps patient data in memory."""
    gc.set_threshold(GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives SIGINT, and terminates this worker

    def watch_parent() -> None:
        import psutil

        # Polling os.getppid() would not work on Windows, where it does not change when the parent exits.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent_pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def require_openmp() -> None:
    """Raise UserError on macOS if OpenMP is missing. The LightGBM and XGBoost wheels do not bundle it."""
    if sys.platform == "darwin":
        try:
            import_module("lightgbm")
        except OSError:
            raise UserError(
                "LightGBM and XGBoost need the OpenMP library, which macOS does not have.",
                "Install it: brew install libomp",
            ) from None
