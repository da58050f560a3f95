"""The allow-list of notebook outputs that may be published outside private/."""

import json
from typing import Any


def is_publishable(output: dict[str, Any]) -> bool:
    """Return True for an output of a `chapter` method, which sets the `riskbook` metadata key."""
    return output["output_type"] == "display_data" and "riskbook" in output.get("metadata", {})


def redact_notebook(executed: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the notebook JSON `executed` with only its publishable outputs."""
    cells = [
        cell | {"outputs": list(filter(is_publishable, cell["outputs"]))} if "outputs" in cell else cell
        for cell in executed["cells"]
    ]
    return executed | {"cells": cells}


def serialize_redacted(executed: dict[str, Any]) -> bytes:
    """Return the redacted notebook in the layout of `nbformat.writes`, which is slow to import."""
    return json.dumps(redact_notebook(executed), indent=1, sort_keys=True, ensure_ascii=False).encode()


def count_withheld_outputs(executed: dict[str, Any], include_stderr: bool) -> int:
    outputs = (output for cell in executed["cells"] for output in cell.get("outputs", []))
    return sum(not is_publishable(output) for output in outputs if include_stderr or output.get("name") != "stderr")
