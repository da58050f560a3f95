"""The documented import path of `open_chapter`."""

from riskbook.reporting.opening import open_chapter

__all__ = ["open_chapter"]
