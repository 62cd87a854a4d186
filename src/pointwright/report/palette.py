"""Colours that readers with any kind of colour blindness can tell apart."""

from collections.abc import Sequence

import numpy as np

# A test checks that every pair differs under simulated protanopia, deuteranopia and tritanopia.
COLOURS = (
    *("#305CB2", "#EEA515", "#268F5A", "#AF3A78", "#78C5F0", "#D04D17", "#E1C28C", "#3A2688"),
    *("#F5EE5A", "#7A4A1C", "#9CE4BD", "#AC89E8", "#055250", "#CB8C8B", "#82A440", "#5A172D"),
)
BLUE, AMBER, GREEN, PLUM, SKY, RED, SAND, INDIGO = COLOURS[:8]
YELLOW, BROWN, MINT, LILAC, _, _, OLIVE, _ = COLOURS[8:]
GREY = "#B4B8BC"

# Lightness rises all along each ramp. The first two follow Matplotlib's viridis and inferno.
HEIGHT_RAMP = ("#46327E", "#365C8D", "#277F8E", "#1FA187", "#4AC16D", "#A0DA39", "#FDE725")
CONFIDENCE_RAMP = ("#160B39", "#420A68", "#781C6D", "#BC3754", "#ED6925", "#FBB61A", "#F0E6B4")
INTENSITY_RAMP = ("#14181E", "#E6E2D8")
GROUND_RAMP = ("#7FA88C", "#A4C298", "#D2D4A2", "#F4DFB8", "#FFF6EE")  # Pale, so that shade shows.

_CONVENTIONAL_COLOURS = {
    "ground": SAND,
    "terrain": SAND,
    "vegetation": GREEN,
    "high vegetation": GREEN,
    "medium vegetation": OLIVE,
    "low vegetation": MINT,
    "trunk": BROWN,
    "building": RED,
    "water": SKY,
    "wire": INDIGO,
    "conductor": INDIGO,
    "bridge": BROWN,
    "bridge deck": BROWN,
    "noise": PLUM,
    "low noise": PLUM,
    "high noise": LILAC,
    "leg": AMBER,
    "canopy": SKY,
    "shield": GREEN,
}


def assign_colours(names: Sequence[str]) -> list[str]:
    """Return a colour for each class: green for vegetation and so on, and grey if none is left."""
    free, chosen = list(COLOURS), {}
    for index, name in enumerate(names[: len(COLOURS)]):
        if (colour := _CONVENTIONAL_COLOURS.get(name.lower().replace("_", " "))) in free:
            chosen[index] = colour
            free.remove(colour)
    return [chosen.get(i) or (free.pop(0) if free else GREY) for i in range(len(names))]


def hex_to_rgb(colours: Sequence[str]) -> np.ndarray:
    """Return (N, 3) uint8 colours from text of the form #RRGGBB."""
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


def interpolate_ramp(ramp: Sequence[str], steps: int) -> np.ndarray:
    """Return (steps, 3) uint8 colours, evenly spaced from the ramp's first to its last."""
    places = np.linspace(0, len(ramp) - 1, steps)
    channels = [np.interp(places, range(len(ramp)), channel) for channel in hex_to_rgb(ramp).T]
    return np.rint(np.column_stack(channels)).astype(np.uint8)
