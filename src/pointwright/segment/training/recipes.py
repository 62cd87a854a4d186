"""What a recipe for segmentation settles.

TODO merged: The recipe of the shipped `supports` model, and for fine-tuning it.

TODO merged: Named ways to train a segmentation network.
"""

from dataclasses import dataclass, replace

from pointwright.learn.schedule import Optimisation
from pointwright.segment.training.augment import Augmentation


@dataclass(frozen=True)
class SegmentRecipe:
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


LONGWALL = SegmentRecipe(
    Optimisation("muon", 0.01, weight_decay=0.05, warm_up=0.03, settle=0.75, averaging=0.06),
    Augmentation(mirror=True, scale=0.12, stretch=0.08, slope=0.03, sparsest=0.35),
    batch=3,
    patch=15_000,
    overlap_loss=1.0,
    class_weighting=0.1,
    balance=0.3,
)


_DEFAULT = SegmentRecipe(
    # On a few scenes, small crops or a short average get worse on unseen ones as a run goes on.
    Optimisation("muon", 0.01, weight_decay=0.05, warm_up=0.03, averaging=0.5),
    # Kinds of ground differ by a little roughness, height and shade, which noise, overlaid scenes
    # and changes of intensity would hide. So there is no noise, and little of the rest.
    Augmentation(
        mirror=True,
        scale=0.15,
        stretch=0.05,
        slope=0.01,
        sparsest=0.7,
        intensity=0.05,
        colour=0.05,
        mix=0.2,
        pastes=4,
    ),
    batch=2,
    patch=22_000,
    overlap_loss=1.0,
    class_weighting=0.4,
    balance=0.5,
)

RECIPES = {
    "default": _DEFAULT,
    "aerial": replace(
        _DEFAULT,
        optimisation=replace(_DEFAULT.optimisation, settle=0.5, averaging=0.05),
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
        batch=4,
        patch=8192,
        class_weighting=0.1,
        optional_fields=True,
    ),
    "longwall": LONGWALL,
    "indoor": SegmentRecipe(
        Optimisation("adamw", 1e-3, weight_decay=1e-4, warm_up=0.05, gradient_norm=1.0),
        Augmentation(yaw_degrees=5, scale=0.05, noise_metres=0.01, colour=0.05),
        batch=4,
        cube=3.0,
        epochs=200,
        label_smoothing=0.1,
    ),
    "supports": SegmentRecipe(
        Optimisation("adamw", 0.01, epoch_decay=0.95),
        Augmentation(scale=0.1),
        batch=4,
        patch=10_240,
        epochs=60,
    ),
}
