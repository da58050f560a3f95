"""Distinguish the `chapter` calls that a user added to a copied notebook from those of the built-in notebook."""

import inspect
import linecache

from riskbook.runner.notebook import Notebook


def is_user_call(chapter: object, copy: Notebook, original: Notebook) -> bool:
    """Return True if the innermost notebook line on the call stack occurs more often in `copy` than in `original`.

    A notebook's frames are those whose global `chapter` is `chapter`. Whitespace is ignored. If the source is
    unavailable, the result is True, so that a user's output is never omitted from the manuscript.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("chapter") is not chapter:
        frame = frame.f_back
    span = inspect.getframeinfo(frame, context=0).positions if frame else None
    if not (frame and span and span.lineno):
        return True
    call = _remove_whitespace(linecache.getlines(frame.f_code.co_filename)[span.lineno - 1 : span.end_lineno])
    original_count = _remove_whitespace(original.cells).count(call) if call else 0
    return original_count == 0 or _remove_whitespace(copy.cells).count(call) > original_count


def _remove_whitespace(lines: list[str]) -> str:
    return "".join("".join(lines).split())
