"""What the surfaces of a face are made of, and the label that each one gets."""

import numpy as np

CLASSES = {"leg": 0, "canopy": 1, "shield": 2, "other": 3}

LEG, CANOPY, SHIELD, STEEL, RUBBER, COAL, ROCK, CLOTH, REFLECTOR = range(9)

_DARKEST = np.array([0.15, 0.1, 0.1, 0.08, 0.03, 0.02, 0.06, 0.1, 0.8])
_BRIGHTEST = np.array([0.7, 0.6, 0.6, 0.5, 0.1, 0.07, 0.25, 0.4, 1.0])


def labels_of(surfaces: np.ndarray) -> np.ndarray:
    return np.minimum(surfaces, CLASSES["other"]).astype(np.uint8)


def draw_reflectivity(surfaces: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(_DARKEST, _BRIGHTEST).astype(np.float32)[surfaces]
