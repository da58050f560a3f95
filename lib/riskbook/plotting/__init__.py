"""Figures of predictions and models. Import these modules where a figure is drawn, because they load matplotlib."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
