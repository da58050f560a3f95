"""The table of a run's settings, data and software versions."""

import platform
from typing import Any

import pandas as pd

from riskbook.config.study import Study
from riskbook.files import get_package_versions
from riskbook.runner.run_directory import PACKAGES


def tabulate_provenance(study: Study, settings: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """Tabulate a run's settings, data hash and software versions.

    Parameters
    ----------
    study : Study
        The run's study.
    settings : dict
        Each chapter's settings, from `chapter.read("settings")`.
    """
    items = {}
    for chapter_settings in settings.values():
        for name, value in chapter_settings.items():
            text = ", ".join(value) if isinstance(value, list) else str(value)
            items[name] = "not set" if value in (None, {}) else text
    versions = {"Python": platform.python_version(), **get_package_versions(PACKAGES)}
    items |= {
        "cohort": study.title,
        "simulated": "yes" if study.simulated else "no",
        "data hash": study.compute_data_hash()[:16],
        "software": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    return pd.DataFrame(items.items(), columns=["Item", "Value"])
