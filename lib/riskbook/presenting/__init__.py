"""The documented import path of `open_chapter`."""
