"""Code that runs inside a kernel: its entry point, and the reset that lets it execute another chapter."""

import gc
import sys
import warnings
from contextlib import ExitStack, suppress
from pkgutil import resolve_name
from typing import Any

from riskbook.compute.startup import GC_THRESHOLD
from riskbook.display_names import DISPLAY_NAMES

_restore_callbacks = ExitStack()


def _save_state() -> None:
    """Register callbacks that restore the rcParams, warnings filters and display names to their present values."""
    import matplotlib

    _restore_callbacks.enter_context(matplotlib.rc_context())
    _restore_callbacks.enter_context(warnings.catch_warnings())
    _restore_callbacks.callback(DISPLAY_NAMES.update, dict(DISPLAY_NAMES))
    _restore_callbacks.callback(DISPLAY_NAMES.clear)


def reset_kernel() -> None:
    """Discard the state that a built-in chapter leaves. Imported modules and the worker pool are retained."""
    from IPython import get_ipython
    from matplotlib import pyplot

    pyplot.close("all")
    _restore_callbacks.close()
    _save_state()
    # Bounded caches hold a chapter's data. Unbounded ones hold constants, such as package versions.
    for module in [module for name, module in sys.modules.items() if name.startswith("riskbook.")]:
        for value in vars(module).values():
            if hasattr(type(value), "cache_info") and value.cache_info().maxsize:
                value.cache_clear()
    shell: Any = get_ipython()
    shell.reset()
    gc.collect()


def run_kernel(imports: list[str], options: list[str]) -> None:
    """Resolve `imports`, each a "module:name", then serve as an IPython kernel with the command-line `options`."""
    gc.set_threshold(GC_THRESHOLD)
    for name in imports:
        with suppress(Exception):  # the notebook's own import reports the error
            resolve_name(name)
    from ipykernel.kernelapp import IPKernelApp

    application = IPKernelApp.instance()
    application.initialize(options)
    _save_state()
    gc.freeze()  # so that the collection in `reset_kernel` skips the imported modules
    application.start()
