"""Findings, tables, plots, and the HTML, Word, Excel and calculator exports."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
