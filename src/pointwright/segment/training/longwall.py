"""The recipe of the shipped `supports` model, and for fine-tuning it."""

from pointwright.learn.recipes import Optimisation
from pointwright.segment.training.augment import Augmentation
from pointwright.segment.training.recipe import Recipe

LONGWALL = Recipe(
    Optimisation("muon", 0.01, weight_decay=0.05, warm_up=0.03, settle=0.75, averaging=0.06),
    Augmentation(mirror=True, scale=0.12, stretch=0.08, slope=0.03, sparsest=0.35),
    batch=3,
    patch=15_000,
    overlap_loss=1.0,
    class_weighting=0.1,
    balance=0.3,
)
