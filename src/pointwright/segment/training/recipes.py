"""Named ways to train a segmentation network."""

from dataclasses import dataclass, replace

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


DEFAULT_MINUTES = 5.0

_DEFAULT = Recipe(
    Optimisation("muon", 0.01, weight_decay=0.05, warm_up=0.03, settle=0.5, averaging=0.05),
    # Noise is left out: it hides the roughness that tells one kind of ground from another.
    Augmentation(
        mirror=True,
        scale=0.15,
        stretch=0.05,
        slope=0.02,
        sparsest=0.7,
        intensity=0.2,
        colour=0.05,
        flatten=0.35,
        mix=0.85,
        pastes=4,
    ),
    batch=4,
    patch=7000,
    overlap_loss=1.0,
    class_weighting=0.1,
    balance=0.5,
)

RECIPES = {
    "default": _DEFAULT,
    "aerial": replace(
        _DEFAULT,
        augmentation=Augmentation(
            mirror=True,
            scale=0.15,
            stretch=0.1,
            slope=0.2,
            noise_voxels=0.04,
            sparsest=0.12,
            densify=0.12,
            strays=0.3,
            intensity=0.35,
            drop_optional=0.35,
        ),
        patch=8192,
        optional_fields=True,
    ),
    "indoor": Recipe(
        Optimisation("adamw", 1e-3, weight_decay=1e-4, warm_up=0.05, gradient_norm=1.0),
        Augmentation(yaw_degrees=5, scale=0.05, noise_metres=0.01, colour=0.05),
        batch=4,
        cube=3.0,
        epochs=200,
        label_smoothing=0.1,
    ),
    "supports": Recipe(
        Optimisation("adamw", 0.01, epoch_decay=0.95),
        Augmentation(scale=0.1),
        batch=4,
        patch=10_240,
        epochs=60,
    ),
}
