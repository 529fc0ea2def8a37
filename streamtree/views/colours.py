"""The colours of classes and curves."""

import colorsys
import functools
from collections.abc import Mapping
from typing import Any

from streamtree.views.phrases import natural_order

# The first few differ in lightness as well as hue, for readers who confuse red and green.
_PALETTE = (
    "#3b78c3", "#f0993a", "#2f9e83", "#d1577b", "#8a6bc9",
    "#62bbe3", "#b9a431", "#a5694a", "#8cc063", "#7d8798",
)  # fmt: skip
# Steps of the golden ratio around the colour wheel keep any number of hues apart.
_HUE_STEP = 0.618034
# No reader can tell more colours apart.
_CLASSES_IN_LEGEND = 30

# The name and colour of each baseline's curve.
BASELINES = {
    "repeat_last": ("repeat the last label", "#d98a2b"),
    "majority": ("majority class", "#8892a2"),
    "mean": ("mean so far", "#8892a2"),
}


def legend_classes(classes: list[Any], counts: Mapping[int, float]) -> list[int]:
    """Return the places of the commonest classes, in the order in which a legend lists them."""
    commonest = sorted(range(len(classes)), key=lambda place: -counts.get(place, 0))
    return sorted(commonest[:_CLASSES_IN_LEGEND], key=lambda place: natural_order(classes[place]))


@functools.cache
def colour(place: int) -> str:
    if place < len(_PALETTE):
        return _PALETTE[place]
    channels = colorsys.hls_to_rgb(place * _HUE_STEP % 1, 0.45 + place % 3 * 0.1, 0.5)
    return "#" + "".join(f"{round(channel * 255):02x}" for channel in channels)
