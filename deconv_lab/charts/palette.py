"""Colours, after Okabe and Ito's palette for colour-blind readers."""

import numpy as np

from deconv_lab._types import Array

# Each name's colour on a light page and on a dark one.
COLOURS = {
    "blue": ("#0072b2", "#56b4e9"),
    "orange": ("#d97a00", "#f0a830"),
    "green": ("#009e73", "#2cc79b"),
    "purple": ("#b8568f", "#e08fc0"),
    "red": ("#c8420c", "#ff7a45"),
    "sky": ("#8ccbf0", "#2f6c94"),
    "olive": ("#8f8600", "#f0e442"),
    "ink": ("#22272e", "#e8eaed"),
    "muted": ("#7a828c", "#9aa0a6"),
    "flame": ("#c8420c", "#c8420c"),  # These three go on maps, which look the same in both themes.
    "white": ("#ffffff", "#ffffff"),
    "black": ("#111111", "#111111"),
}
SERIES = ("blue", "orange", "green", "purple", "red", "olive", "ink")


def _ramp(*stops: str) -> Array:
    """256 RGBA colours through evenly spaced stops."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    along = np.linspace(0, len(stops) - 1, 256)
    return np.stack([np.interp(along, np.arange(len(stops)), c) for c in channels], axis=1).round().astype(np.uint8)


# Ramps that fade out show the page through them, and so suit both themes.
RAMPS = {
    "amount": _ramp("#56b4e900", "#3d9fdc70", "#2488ccb0", "#0f72bce0"),
    "signed": _ramp("#e0500fff", "#e8702c90", "#a0a0a000", "#3d9fdc90", "#0f72bcff"),
    "cost": _ramp("#fbf3b0ff", "#a8dba0ff", "#4db3a8ff", "#2f80a8ff", "#34508fff", "#33306bff"),
}
