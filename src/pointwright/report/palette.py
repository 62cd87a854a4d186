"""Names and colours of classes."""

from collections.abc import Mapping, Sequence

ASPRS_NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "guard wire",
    14: "conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
}

# Okabe and Ito's colours, then Paul Tol's: both sets were made for colour-blind readers.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#F0E442",
    "#332288",
    "#882255",
    "#999933",
    "#88CCAA",
    "#DDCC77",
    "#117733",
    "#AA4499",
    "#FFAABB",
    "#444444",
)
REST = "#BBBBBB"
NATURAL_COLOURS = {
    "ground": "#DDCC77",
    "low vegetation": "#88CCAA",
    "medium vegetation": "#009E73",
    "high vegetation": "#117733",
    "vegetation": "#117733",
    "building": "#AA4499",
    "water": "#56B4E9",
}


def colours_of(ids: Sequence[int], names: Mapping[int, str]) -> dict[int, str]:
    """A different colour for each of up to len(COLOURS) ids; ground and the like get their own."""
    chosen: dict[int, str] = {}
    for label in ids:
        natural = NATURAL_COLOURS.get(names.get(label, "").lower())
        if natural and natural not in chosen.values():
            chosen[label] = natural
    free = [colour for colour in COLOURS if colour not in chosen.values()]
    return {label: chosen.get(label) or free.pop(0) for label in ids}
