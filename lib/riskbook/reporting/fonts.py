"""Fallback fonts for characters that the default font lacks."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from riskbook.plotting.style import FALLBACK_FONT, find_font_families


@cache
def _get_font_characters(path: str) -> frozenset[str]:
    with suppress(RuntimeError, OSError):  # a font that FreeType cannot read
        font = FT2Font(path)
        # A font of last resort has a box for every character.
        if font.scalable and "lastresort" not in font.family_name.replace(" ", "").lower():
            return frozenset(map(chr, font.get_charmap()))
    return frozenset()


def _list_installed_fonts() -> list[str]:
    """List system fonts, regular sans-serif first. matplotlib's cached list omits any that were installed later."""
    return sorted(
        font_manager.findSystemFonts(),
        key=lambda path: ("bold" in path.lower(), "sans" not in path.lower(), "regular" not in path.lower(), path),
    )


def apply_fallback_fonts(figure: Figure) -> set[str]:
    """Add installed fallback fonts to the text of `figure`. Return the characters that no font has."""
    texts = figure.findobj(Text)
    unsupported = {
        character
        for text in texts
        for character in text.get_text()
        if character.isprintable() and not character.isascii()
    }
    unsupported -= _get_font_characters(font_manager.findfont(FALLBACK_FONT))
    families = []
    for path in _list_installed_fonts() if unsupported else []:
        if unsupported and unsupported & _get_font_characters(path):
            font_manager.fontManager.addfont(path)
            families.append(FT2Font(path).family_name)
            unsupported -= _get_font_characters(path)
    for text in texts if families else []:
        text.set_fontfamily([*find_font_families(), *families])
    return unsupported
