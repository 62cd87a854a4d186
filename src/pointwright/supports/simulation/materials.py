"""The materials of a simulated face, with the label and the reflectivity of each."""

import numpy as np

CLASSES = {"leg": 0, "canopy": 1, "shield": 2, "other": 3}

LEG, CANOPY, SHIELD, STEEL, RUBBER, COAL, ROCK, CLOTH, REFLECTOR = range(9)

# The range of each material's reflectivity, in the order above.
_DARKEST = np.array([0.15, 0.1, 0.1, 0.08, 0.03, 0.02, 0.06, 0.1, 0.8])
_BRIGHTEST = np.array([0.7, 0.6, 0.6, 0.5, 0.1, 0.07, 0.25, 0.4, 1.0])


def materials_to_labels(materials: np.ndarray) -> np.ndarray:
    """Return the label of each material. The first three materials are their own labels."""
    return np.minimum(materials, CLASSES["other"]).astype(np.uint8)


def draw_reflectivity(materials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one reflectivity for each kind of material, and return that of each triangle."""
    return rng.uniform(_DARKEST, _BRIGHTEST).astype(np.float32)[materials]
