"""How many of each group to keep."""

from collections.abc import Sequence

import numpy as np

from pointwright.learn.pruning.wiring import Costs
from pointwright.learn.widths import Group

# Fine-tuning makes up for most of a residual block that is gone, and far less for a narrow layer.
_LASTING_IN_BLOCKS = 0.1


def allowed_counts(group: Group) -> np.ndarray:
    """Rising, up to its present count."""
    fewer = np.arange(0 if group.optional else group.step, group.count, group.step)
    return np.append(fewer, group.count)


def choose_counts(costs: Costs, harms: Sequence[np.ndarray], limits: np.ndarray) -> np.ndarray:
    """(G,) counts within the (2,) limits of bytes and time, which the least counts must meet.

    Each turn makes the cut that does the least harm for what it saves. A cut may be of any
    depth, since the last channels of a block save more than those before them.
    """
    counts = np.array([group.count for group in costs.groups])
    while (excess := costs(counts) - limits).max() > 0:
        goal = int(excess[1] > 0)  # Time first, since what saves it saves bytes too.
        cuts, rises = [], []
        for which, (group, harm) in enumerate(zip(costs.groups, harms, strict=True)):
            for count in (options := allowed_counts(group))[options < counts[which]]:
                cuts.append(np.where(np.arange(len(counts)) == which, count, counts))
                rise = harm[group.count - count] - harm[group.count - counts[which]]
                rises.append(rise * _LASTING_IN_BLOCKS if count == 0 else rise)
        saved = np.minimum(costs(counts) - costs(np.array(cuts)), excess)[:, goal]
        counts = cuts[np.argmax(saved / (np.array(rises) + 1e-30))]
    return counts
