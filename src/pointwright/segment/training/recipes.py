"""The named recipes: how a segmentation network is optimised, and on what crops."""

from dataclasses import dataclass, replace

from pointwright.learn.schedule import Optimisation
from pointwright.segment.training.augment import Augmentation


@dataclass(frozen=True)
class SegmentRecipe:
    """The settings of training that depend neither on the data nor on the network."""

    optimisation: Optimisation
    augmentation: Augmentation
    batch: int
    """The number of crops in a step."""
    patch: int = 8192
    """The number of voxels in a crop."""
    cube: float | None = None
    """The side in metres of cubes that replace the crops in training and the tiles in labelling."""
    min_cube_points: int = 1024
    epochs: int | None = None
    """The length of a run if the user gives none. Without it, a run takes `DEFAULT_MINUTES`."""
    label_smoothing: float = 0.0
    overlap_loss: float = 0.0
    """The weight of the soft IoU loss, which is added to the cross-entropy."""
    class_weighting: float = 0.5
    """A class's weight in the loss is `share_of_points ** -class_weighting`."""
    balance: float = 0.0
    """How strongly the crops favour rare classes, from 0 to 1."""
    optional_fields: bool = False
    """Whether to train also without each field, so that scans may lack any of them."""
    terrain: bool = False
    """Whether the model gets the computed field `terrain`, a wide view of an airborne scan."""


# The recipe of the shipped `supports` model.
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
    # With few scenes, small crops or a short average of the weights would overfit in a long run.
    Optimisation("muon", 0.01, weight_decay=0.05, warm_up=0.03, averaging=0.5),
    # Kinds of ground differ only slightly in roughness, height and intensity. Noise, mixing and
    # changes of intensity would hide that, so there is no noise and little of the other two.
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
            # `terrain` is computed from the scan as it is, so slope and density change but little.
            slope=0.03,
            noise_voxels=0.04,
            sparsest=0.4,
            densify=0.1,
            strays=0.2,
            intensity=0.35,
            drop_optional=0.35,
        ),
        batch=4,
        patch=8192,
        overlap_loss=0.6,
        class_weighting=0.15,
        optional_fields=True,
        terrain=True,
    ),
    "longwall": LONGWALL,
    # The recipe of the shipped `street` and `general` models, for many scans by many sensors.
    "street": SegmentRecipe(
        Optimisation("muon", 0.01, weight_decay=0.03, warm_up=0.03, settle=0.7, averaging=0.06),
        Augmentation(
            mirror=True,
            scale=0.12,
            stretch=0.06,
            slope=0.02,
            sparsest=0.5,
            intensity=0.25,
            colour=0.1,
            drop_optional=0.3,
        ),
        batch=3,
        patch=12_000,
        overlap_loss=1.0,
        class_weighting=0.15,
        balance=0.3,
        optional_fields=True,
    ),
    "indoor": SegmentRecipe(
        Optimisation("adamw", 1e-3, weight_decay=1e-4, warm_up=0.05, gradient_norm=1.0),
        Augmentation(yaw_degrees=5, scale=0.05, noise_metres=0.01, colour=0.05),
        batch=4,
        cube=3.0,
        epochs=200,
        label_smoothing=0.1,
    ),
    # The recipe published with `nfe`. The shipped `supports` model was trained with "longwall".
    "supports": SegmentRecipe(
        Optimisation("adamw", 0.01, epoch_decay=0.95),
        Augmentation(scale=0.1),
        batch=4,
        patch=10_240,
        epochs=60,
    ),
}
