"""Which points `--hide` leaves out of a page or a picture."""

from collections.abc import Sequence

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.report.sample import Sample
from pointwright.report.scene import Colouring, Entry
from pointwright.report.truth import are_same_points

_MOST_NAMES_LISTED = 30


def find_visible(
    samples: Sequence[Sample], legends: Sequence[Colouring], hide: Sequence[str]
) -> list[np.ndarray]:
    """Return, for each sample, whether each point stays.

    A point is left out if any legend has it under a hidden name, so a hidden class is gone
    whether it was predicted or true. `legends` cover the samples' points one after another.
    """
    names = _find_names(legends, hide)
    hidden = np.zeros(sum(len(sample.cloud) for sample in samples), bool)
    hides_class = False
    for legend in legends:
        matches = np.array([entry.name.casefold() in names for entry in legend.entries])
        hidden |= matches[legend.codes]
        hides_class |= legend.key in ("label", "truth") and bool(matches.any())
    visible = np.split(~hidden, np.cumsum([len(sample.cloud) for sample in samples])[:-1])
    if hides_class and len(samples) == 2:
        for own, other in ((0, 1), (1, 0)):
            if not samples[own].cloud.is_labelled and samples[other].cloud.is_labelled:
                visible[own] &= _follow_labelled(samples[own], samples[other], visible[other])
    for sample, rows in zip(samples, visible, strict=True):
        if not rows.any():
            raise DataError(f"--hide leaves no point of {sample.cloud.name} to draw")
    return visible


def _find_names(legends: Sequence[Colouring], hide: Sequence[str]) -> set[str]:
    """Return the names, in lower case, of the entries that `hide` gives by name or by id."""
    entries = [entry for legend in legends for entry in legend.entries]
    names = set()
    for word in hide:
        found = {entry.name.casefold() for entry in entries if word.casefold() in _words(entry)}
        if not found:
            listed = list(dict.fromkeys(entry.name for entry in entries))[:_MOST_NAMES_LISTED]
            raise UsageError(
                f"--hide {word} is in no legend; they list {', '.join(listed) or 'nothing'}"
            )
        names |= found
    return names


def _words(entry: Entry) -> set[str]:
    return {entry.name.casefold(), *map(str, entry.ids)}


def _follow_labelled(unlabelled: Sample, labelled: Sample, visible: np.ndarray) -> np.ndarray:
    """Return which points of an unlabelled copy of a scan are visible in the labelled one."""
    _, own, other = np.intersect1d(unlabelled.rows, labelled.rows, return_indices=True)
    if not (
        unlabelled.total == labelled.total
        and len(own)
        and are_same_points(unlabelled.cloud.xyz[own], labelled.cloud.xyz[other])
    ):
        raise DataError(
            f"{unlabelled.cloud.name} has no labels, so it would still show what --hide names; "
            "label it first, or leave out --beside"
        )
    stays = np.zeros(len(unlabelled.rows), bool)
    stays[own] = visible[other]
    return stays
