"""Users' text, made safe for terminals, logs, pages and drawings."""

import html

LEFT_TO_RIGHT = "\u200e"  # an invisible letter that reads from the left
# Not printable to Python, but harmless, and part of ordinary spelling in some languages.
_KEPT = frozenset("\u00a0\u200c\u200d\u202f\u3000" + LEFT_TO_RIGHT)


def printable(text: str) -> str:
    """Spell out control characters, line breaks and direction overrides, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in _KEPT else ascii(character)[1:-1]
        for character in text
    )


def markup(text: str) -> str:
    """Escape text for an HTML or SVG element, or for a quoted attribute."""
    return html.escape(printable(text))
