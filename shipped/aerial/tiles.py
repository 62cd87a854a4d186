"""Real airborne scans as tables with one set of ids, cut into training and validation parts."""

from pathlib import Path

import numpy as np

import pointwright as pw
from pointwright.io import find_scans
from shipped.aerial.flight import COLUMNS

GROUND, BUILDING, LOW_NOISE, WATER, WIRE, BRIDGE, HIGH_NOISE = 2, 6, 7, 9, 14, 17, 18
LOW_VEGETATION, GROUND_OR_VEGETATION, ARTEFACT, VIRTUAL = 3, 42, 65, 66
INTENSITY, RETURN_NUMBER, RETURN_COUNT, LABEL = range(3, 7)

MODEL_CLASSES = {
    "other": [1],
    "ground": [GROUND],
    "vegetation": [5, LOW_VEGETATION, 4],
    "building": [BUILDING],
    "low_noise": [LOW_NOISE],
    "water": [WATER],
    "wire": [WIRE],
    "bridge": [BRIDGE],
    "high_noise": [HIGH_NOISE],
}
# AHN has one class for all that is not ground, building, water or bridge, and its own for bridges.
_AHN_REST = 41
_AHN_IDS = {1: _AHN_REST, 26: BRIDGE}
# Ids from 64 are IGN's: lasting structures, artefacts, virtual points and doubtful buildings.
_SHARED_IDS = {
    _AHN_REST: ["other", "vegetation", "wire"],
    GROUND_OR_VEGETATION: ["ground", "vegetation"],
    64: ["other", "wire"],
    ARTEFACT: ["other", "vegetation", "low_noise", "high_noise"],
    VIRTUAL: ["ground", "water"],
    67: ["other", "building"],
}
TABLE_CLASSES = {
    name: ids + [shared for shared, names in _SHARED_IDS.items() if name in names]
    for name, ids in MODEL_CLASSES.items()
}
"""What the ids of the tables stand for."""

_HELD_OUT_SITES = {
    "fr_forest_0817_6460",
    "fr_village_0299_6802_2",
    "nl_amsterdam_2397",
    "nl_delft_centre_2",
}
# These are the only ones of their kind, so just this northern share of each is held out.
_HELD_OUT_SHARES = {"fr_town_0292_6833": 0.2, "Semis_2021_0919_6424_LA93_IGN69": 0.15}


def read_real_tables(data: Path) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the tables to train on and to validate on, by name. No point is in both."""
    training, validation = {}, {}
    for path in find_scans(data / "aerial" / "train") + find_scans(data / "sites" / "train"):
        table = _read_table(path)
        if path.stem in _HELD_OUT_SITES:
            validation[path.stem] = table
        elif share := _HELD_OUT_SHARES.get(path.stem):
            is_held = table[:, 1] > (1 - share) * table[:, 1].max()
            training[path.stem], validation[path.stem] = table[~is_held], table[is_held]
        else:
            training[path.stem] = table
    return training, validation


def write_table(table: np.ndarray, path: Path) -> None:
    """Write an (N, 7) table as a scan."""
    fields = dict(zip(COLUMNS[3:], table[:, 3:].T.astype(np.float32), strict=True))
    pw.write(pw.PointCloud(table[:, :3], fields), path)


def _read_table(path: Path) -> np.ndarray:
    """Return a scan as (N, 7) `COLUMNS`, from its lowest corner, with ground intensity near 1."""
    cloud = pw.read(path)
    labels, intensity = cloud.labels.copy(), cloud.intensity
    if path.name.startswith("nl_"):
        for own, common in _AHN_IDS.items():
            labels[labels == own] = common
    shade = intensity / np.median(intensity[labels == GROUND])
    return np.column_stack([cloud.xyz - cloud.xyz.min(axis=0), shade, *cloud.returns, labels])
