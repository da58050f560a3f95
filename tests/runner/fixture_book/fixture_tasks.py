"""The fixture book's task and its probe of the kernel's state, importable by kernels and workers."""

import os
import time
import warnings
from dataclasses import dataclass

import numpy as np
import psutil

from riskbook.compute.keys import Keyed
from riskbook.display_names import DISPLAY_NAMES


@dataclass(frozen=True)
class Numbers(Keyed):
    values: np.ndarray


def compute_scaled_sum(data, factor):
    time.sleep(float(os.environ.get("FIXTURE_TASK_SECONDS", 0)))
    return data.values.sum() * factor


def inspect_kernel(namespace):
    """Return the kernel's and workers' PIDs, and which of chapter 01's changes to global state are visible."""
    from matplotlib import pyplot  # not at module level, which workers import

    changes = {
        "variable": "leftover" in namespace,
        "display name": "leftover" in DISPLAY_NAMES,
        "rcParams": pyplot.rcParams["hatch.linewidth"] == 7,
        "figure": bool(pyplot.get_fignums()),
        "warnings filter": "leftover" in str(warnings.filters),
    }
    children = {child.pid for child in psutil.Process().children()}
    return {"pid": os.getpid(), "children": children, "changes": [name for name in changes if changes[name]]}
