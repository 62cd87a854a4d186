"""What the training loop needs for segmentation: batches, a loss and a validation score."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.devices import device_of, mixed_precision, tensor_on
from pointwright.learn.loop import Batch
from pointwright.segment.classes import tabulate_members
from pointwright.segment.graph import Level
from pointwright.segment.inference import classify_points
from pointwright.segment.metrics import Scores
from pointwright.segment.networks.predictor import SegmentTorchPredictor, to_tensors
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.batches import draw_batch
from pointwright.segment.training.crops import CropSampler, LabelledScan, iter_validation_crops
from pointwright.segment.training.recipes import SegmentRecipe

# An epoch over a few small scans must still have enough steps to learn something.
_MIN_STEPS_PER_EPOCH = 8
# A class that is rarer than this gets no greater weight.
_MIN_CLASS_SHARE = 1e-3


class SegmentTrainingTask:
    """Trains on the labels of some scans, and validates by the mIoU on others."""

    score_name = "mIoU"

    def __init__(
        self,
        training: Sequence[LabelledScan],
        validation: Sequence[LabelledScan],
        spec: SegmentSpec,
        recipe: SegmentRecipe,
    ) -> None:
        self.spec, self.recipe = spec, recipe
        self.optimisation = recipe.optimisation
        self.usual_epochs: float | None = recipe.epochs
        self.points = sum(len(scan.prepared) for scan in training)
        self._scores_by_miou: dict[float, Scores] = {}
        self.sampler = CropSampler(training, recipe.balance)
        self.validation = list(iter_validation_crops(validation, spec.voxel)) if validation else []
        voxels = sum(len(scan.prepared) / scan.points_per_voxel for scan in training)
        self.steps_per_epoch = max(
            math.ceil(voxels / (recipe.batch * spec.patch)), _MIN_STEPS_PER_EPOCH
        )
        self.sets = training[0].classes.sets
        members = tabulate_members(len(spec.classes), self.sets)
        self.members = torch.from_numpy(members)
        shares = _estimate_shares(self.sampler.class_points, members)
        self.class_weights = torch.tensor(
            shares.clip(_MIN_CLASS_SHARE) ** -recipe.class_weighting, dtype=torch.float32
        )

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Draw a batch, run the network on it, and return its loss."""
        graph, targets, counts = draw_batch(self.sampler, self.spec, self.recipe, rng)
        device = device_of(network)
        levels = to_tensors(graph, device)
        with mixed_precision(device):
            logits = network(levels).float()
        loss = self.loss(logits, levels, tensor_on(device, targets))
        return Batch(loss, int(counts.sum()), len(counts))

    def loss(self, logits: Tensor, levels: list[Level[Tensor]], targets: Tensor) -> Tensor:
        """Return the loss of the (N, C) logits that a network gave for the levels."""
        return self.label_loss(logits, targets)

    def label_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of (N, C) logits against the labels alone."""
        weights, members = self.class_weights.to(logits.device), self.members.to(logits.device)
        return compute_segment_loss(
            logits, targets, weights, self.recipe, members[logits.shape[1] :]
        )

    def score_validation(self, network: nn.Module) -> Scores:
        """Return the scores on the validation data, for points and not for voxels."""
        predictor, names, parts = SegmentTorchPredictor(network), self.spec.classes.names, []
        for crop in self.validation:
            xyz = crop.xyz.astype(np.float64)
            predicted, _ = classify_points(xyz, crop.values, np.ones(3), self.spec, predictor)
            parts.append(Scores.from_indices(names, crop.labels, predicted, self.sets))
        return Scores.pool(parts)

    def validate(self, network: nn.Module) -> float:
        """Return the validation mIoU in percent, or NaN if there is nothing to validate on."""
        if not self.validation:
            return math.nan
        scores = self.score_validation(network)
        self._scores_by_miou[scores.miou] = scores
        return scores.miou

    def missed_classes(self, miou: float) -> list[str]:
        """Return the validation classes that were never found, in the round with this mIoU."""
        scores = self._scores_by_miou.get(miou)
        return [] if scores is None else list(compress(scores.names, scores.accuracy == 0))

    def record(self, score: float) -> dict[str, Any]:
        """Return what the model file records about the data and the validation score."""
        miou = None if math.isnan(score) else round(score, 2)
        return {"scans": len(self.sampler.scans), "points": self.points, "validation_miou": miou}


def _estimate_shares(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return the share of all points that is of each class, and of any class of each set.

    The points of a set are divided among its classes in proportion to those classes' own points.
    """
    own, shared = np.split(points, [members.shape[1]])
    parts = np.where(members[len(own) :], own + 1.0, 0)
    totals = own + shared @ (parts / parts.sum(axis=1, keepdims=True))
    return members @ (totals / points.sum())


def compute_segment_loss(
    logits: Tensor,
    targets: Tensor,
    class_weights: Tensor,
    recipe: SegmentRecipe,
    sets: Tensor | None = None,
) -> Tensor:
    """Return the weighted cross-entropy plus the soft IoU loss of (N, C) logits.

    Rows with a negative target are left out. The target C + k means one of the classes that are
    true in row k of the (S, C) `sets`. Its cross-entropy is minus the log of their summed
    probability, and in the IoU it counts only against the other classes. `class_weights` has a
    weight for each class and then for each set.
    """
    # With one row for each class, the sums below run along long rows, which is much quicker.
    log_probabilities, classes = logits.T.log_softmax(dim=0), logits.shape[1]
    truth = (targets == torch.arange(classes, device=logits.device)[:, None]).float()
    weights = class_weights[:classes] @ truth
    smoothed = (1 - recipe.label_smoothing) * truth + recipe.label_smoothing / classes
    loss, total_weight = -(log_probabilities * (smoothed * weights)).sum(), weights.sum()
    shared_errors: Tensor | int = 0
    if sets is not None and len(sets):
        rows = (targets >= classes).nonzero()[:, 0]
        shared, shared_weights = log_probabilities[:, rows], class_weights[targets[rows]]
        is_outside = ~sets[targets[rows] - classes].T
        in_set = shared.masked_fill(is_outside, -math.inf).logsumexp(dim=0)
        loss = loss - shared_weights @ in_set.lerp(shared.mean(dim=0), recipe.label_smoothing)
        total_weight = total_weight + shared_weights.sum()
        shared_errors = shared.exp().masked_fill(~is_outside, 0).sum(dim=1)
    loss = loss / total_weight.clamp_min(1e-6)
    if recipe.overlap_loss:
        probabilities = log_probabilities.exp()
        intersections, sizes = (probabilities * truth).sum(dim=1), truth.sum(dim=1)
        unions = probabilities @ truth.sum(dim=0) + sizes - intersections + shared_errors
        present = sizes > 0
        missed = (1 - intersections / unions.clamp_min(1e-6))[present]
        loss = loss + recipe.overlap_loss * missed.sum() / present.sum().clamp_min(1)
    return loss
