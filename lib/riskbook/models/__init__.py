"""The stack and the plain model, their resampling, and storing and applying a fitted model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
