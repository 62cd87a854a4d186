"""What a recipe for segmentation settles."""

from dataclasses import dataclass

from pointwright.learn.recipes import Optimisation
from pointwright.segment.training.augment import Augmentation


@dataclass(frozen=True)
class Recipe:
    """All that training leaves neither to the data nor to the network."""

    optimisation: Optimisation
    augmentation: Augmentation
    batch: int
    patch: int = 8192
    """Voxels in a crop."""
    cube: float | None = None
    """Train and label on cubes of this side in metres, in place of crops and tiles."""
    fewest_in_cube: int = 1024
    epochs: int | None = None
    """The length of a run for which none is given; without it, `DEFAULT_MINUTES`."""
    label_smoothing: float = 0.0
    overlap_loss: float = 0.0
    """The weight, beside cross-entropy, of one minus the soft IoU."""
    class_weighting: float = 0.5
    """A class weighs its share of the points to the minus this power."""
    balance: float = 0.0
    """How far crops favour rare classes, from 0 to 1."""
    optional_fields: bool = False
    """Also train without each field, so that scans may lack any."""
