"""The units written beside numbers. Durations and sizes are converted, so that they can mix."""

import functools
import re
from fractions import Fraction
from typing import Any

CURRENCY = "[$\u00a2-\u00a5\u058f\u0e3f\u17db\u20a0-\u20c0\ufdfc\uff04\uffe0\uffe1\uffe5\uffe6]"
SECONDS, BYTES = "s", "B"
_DURATIONS: dict[str, Any] = {
    "ns": Fraction(1, 10**9),
    "us \u00b5s \u03bcs": Fraction(1, 10**6),
    "ms msec": Fraction(1, 1000),
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86_400,
}
_SIZES = {
    "B byte bytes": 1,
    **{f"{p}B {p.lower()}B {p.lower()}b": 1000**power for power, p in enumerate("KMGTP", 1)},
    **{f"{p}iB {p}i": 1024**power for power, p in enumerate("KMGTP", 1)},
}
# For each unit that is converted: the base unit, and how many of that it is.
_SCALES = {
    unit: (base, Fraction(scale))
    for base, scales in ((SECONDS, _DURATIONS), (BYTES, _SIZES))
    for units, scale in scales.items()
    for unit in units.split()
}
# Other letters straight after a whole number make a name, such as 4K, 3rd or 5more.
_MEASURES = re.compile(
    r"[mk]?g|[mck]m|[mk]?[lLWV]|k?Wh|[kMG]?Hz|lbs?|oz|ft|mi|mph|kph|km/h|m/s|rpm|px|dBm?|[kMG]?bps"
)
_SYMBOL = re.compile(f"%|{CURRENCY}")


def unit_for_field(unit: str, *, is_measured: bool) -> str | None:
    """Return the unit of a field whose first number has this one, or None if that is a name.

    `is_measured` says that the number has a fraction, or a space before its unit.
    """
    if unit in _SCALES and unit != "m":  # which is metres as often as minutes
        return _SCALES[unit][0]
    is_unit = is_measured or unit == "m" or not unit.isalpha() or _MEASURES.fullmatch(unit)
    return unit if is_unit else None


@functools.lru_cache(maxsize=1024)
def ratio(unit: str, field_unit: str) -> tuple[int, int] | None:
    """Return what to multiply and divide by to be in a field's unit, or None if nothing will do."""
    if unit in ("", field_unit) or (not field_unit and _SYMBOL.fullmatch(unit)):
        return 1, 1
    if unit not in _SCALES or (unit == "m" and not field_unit):
        return None
    base, scale = _SCALES[unit]
    field_base, field_scale = _SCALES.get(field_unit or base, ("", 1))
    return (scale / field_scale).as_integer_ratio() if base == field_base else None
