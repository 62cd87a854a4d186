"""The names of the fields that have a meaning, and how to find them in any spelling."""

from collections.abc import Container, Iterable, Mapping
from functools import lru_cache

import numpy as np

LABEL = "label"
LAS_LABEL = "classification"
CONFIDENCE = "confidence"
ORIGINAL_LABEL = "original_label"
PREVIOUS_LABEL = "previous_label"
MODEL_LABEL = "model_label"
EXACT_INTENSITY = "exact_intensity"
WITHHELD = "withheld"
OVERLAP = "overlap"

# The classes to which the LAS specification gives a meaning that is not a kind of object.
LAS_NOISE_IDS = (7, 18)
LAS_OVERLAP_ID = 12

# Each list is in order of preference.
LABEL_NAMES = (
    LABEL,
    LAS_LABEL,
    "class",
    "labels",
    "classes",
    "class_id",
    "label_id",
    "semantic",
    "semantics",
    "semantic_label",
    "semantic_class",
    "sem_class",
    "segment",
    "category",
)
INTENSITY_NAMES = (
    EXACT_INTENSITY,
    "intensity",
    "intensities",
    "reflectance",
    "reflectivity",
    "remission",
    "remissions",
    "strength",
    "i",
)
RETURN_NUMBER_NAMES = ("return_number", "return_num", "return_index")
RETURN_COUNT_NAMES = ("number_of_returns", "num_returns", "return_count")
COLOUR_CHANNEL_NAMES = (
    ("red", "r", "diffuse_red", "color_red"),
    ("green", "g", "diffuse_green", "color_green"),
    ("blue", "b", "diffuse_blue", "color_blue"),
)
COLOUR_NAMES = ("rgb", "rgba", "color", "colors", "colour", "colours")


@lru_cache(4096)
def normalise_name(name: str) -> str:
    """Return a name in lower case, without separators, a (unit) or CloudCompare's `scalar_`."""
    words = name.lower().removeprefix("scalar_").partition("(")[0]
    return words.replace("_", "").replace(" ", "")


def find_names(present: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Return the present names that match a wanted one, in the order of `wanted`.

    Names are compared after `normalise_name`. Among equal ones, the exact spelling comes first.
    """
    spellings: dict[str, list[str]] = {}
    for name in present:
        spellings.setdefault(normalise_name(name), []).append(name)
    return [
        name
        for target in wanted
        for name in sorted(spellings.pop(normalise_name(target), []), key=target.__ne__)
    ]


def make_unique_name(name: str, taken: Container[str]) -> str:
    """Return `name`, with a number appended if it is taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def to_label_ids(values: np.ndarray) -> np.ndarray:
    """Return a field of whole numbers as int64, with -1 for NaN."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), -1, values)
    return values.astype(np.int64)


def is_blank(labels: np.ndarray) -> bool:
    """Return whether all labels are 0 or all are 1, as in a LAS file that nobody has classified."""
    return not labels.any() or bool((labels == 1).all())


def is_numeric_column(values: np.ndarray) -> bool:
    """Return whether a field holds exactly one number for each point."""
    return values.ndim == 1 and values.dtype.kind in "biuf"


def choose_integer_type(low: int, high: int) -> np.dtype:
    """Return the smallest integer type that holds both values.

    At 64 bits it is signed if possible, since NumPy turns uint64 and a signed type into float.
    """
    dtype = np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
    return np.dtype(np.int64) if dtype.itemsize == 8 and high < 2**63 else dtype


def replace_labels(
    fields: Mapping[str, np.ndarray], target: str, labels: np.ndarray, source: str | None
) -> dict[str, np.ndarray]:
    """Return `fields` with `labels` under the name `target`, in place of the field `source`.

    Another field named `target` is kept as `original_<target>`, unless it is all 0 or equal to
    `original_label`.
    """
    result = {name: values for name, values in fields.items() if name != source}
    if target in result:
        displaced = result.pop(target)
        saved = result.get(ORIGINAL_LABEL)
        if displaced.any() and (saved is None or not np.array_equal(displaced, saved)):
            result[make_unique_name(f"original_{target}", result)] = displaced
    result[target] = labels
    return result
