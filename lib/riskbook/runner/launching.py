"""The Jupyter kernel manager for one kernel of this interpreter."""

import os
import signal
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager
from jupyter_core.utils import ensure_event_loop

from riskbook.compute.startup import SINGLE_THREAD_ENVIRONMENT

RESET_TIMEOUT_SECONDS = 30
_START_CODE = "import sys, riskbook.runner.kernel_process as k; k.run_kernel(sys.argv.pop().split(), sys.argv[1:])"
_RESET_CODE = "import riskbook.runner.kernel_process as k; k.reset_kernel()"
# ipykernel sets MPLBACKEND itself, but only after the preloaded modules have imported matplotlib.
_ENVIRONMENT = SINGLE_THREAD_ENVIRONMENT | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}


@contextmanager
def manage_event_loop() -> Iterator[None]:
    """Close this thread's event loop on exit. jupyter_client creates one per thread and never closes it."""
    with closing(ensure_event_loop()):
        yield


class ChapterKernel(KernelManager):
    last_client: Any = None

    @property
    def kernel_spec(self) -> KernelSpec:
        """A spec for `sys.executable`. The installed spec named `python3` could belong to any environment."""
        options = ["-f", "{connection_file}", "--HistoryManager.hist_file=:memory:"]
        return KernelSpec(argv=[sys.executable, "-P", "-c", _START_CODE, *options], language="python")

    def client(self, **options: Any) -> Any:
        # papermill closes a client's sockets only if it started the kernel.
        self.last_client = super().client(**options)
        return self.last_client

    def close_client(self) -> None:
        if self.last_client:
            self.last_client.stop_channels()
        self.last_client = None

    def reset_state(self) -> bool:
        """Clear the last chapter's state, and return True if the kernel can be reused."""
        request = self.last_client.execute(_RESET_CODE, silent=True, reply=True, timeout=RESET_TIMEOUT_SECONDS)
        try:
            return ensure_event_loop().run_until_complete(request)["content"]["status"] == "ok"
        except TimeoutError:
            return False

    def terminate_processes(self) -> None:
        """Send SIGTERM to the kernel and its workers. SIGKILL would also end the tracker that unlinks semaphores."""
        if self.is_alive():
            self.signal_kernel(signal.SIGTERM)

    def close(self) -> None:
        self.terminate_processes()
        self.finish_shutdown(pollinterval=0.01)
        self.cleanup_resources()


@manage_event_loop()
def start_kernel(socket_directory: Path, imports: list[str], log: IO[bytes]) -> ChapterKernel:
    """Start a kernel that preloads `imports` and writes its stdout and stderr to `log`. Do not wait for it."""
    kernel = ChapterKernel(
        client_class="jupyter_client.asynchronous.AsyncKernelClient",
        connection_file=str(socket_directory / f"{uuid.uuid4().hex[:8]}.json"),
        transport="ipc" if os.name == "posix" else "tcp",  # other users of the machine can connect to a TCP port
    )
    kernel.start_kernel(extra_arguments=[" ".join(imports)], env=os.environ | _ENVIRONMENT, stdout=log, stderr=log)
    return kernel
