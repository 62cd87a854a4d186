"""Segmentation as the training loop sees it: a loss and a validation score."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.devices import device_of, mixed_precision, tensor_on
from pointwright.learn.loop import Batch
from pointwright.segment.graph import Level
from pointwright.segment.inference import classify_points
from pointwright.segment.metrics import Scores
from pointwright.segment.networks.predictor import SegmentTorchPredictor, to_tensors
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.batches import draw_batch
from pointwright.segment.training.crops import CropSampler, LabelledScan, iter_validation_crops
from pointwright.segment.training.recipes import SegmentRecipe

# So that an epoch over a few small scans still teaches something.
_FEWEST_STEPS = 8


class SegmentTrainingTask:
    """Learns from some scans' labels and is scored by mIoU on others'."""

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
        self._rounds: dict[float, Scores] = {}
        self.sampler = CropSampler(training, recipe.balance)
        self.validation = list(iter_validation_crops(validation, spec.voxel))
        voxels = sum(len(scan.prepared) / scan.points_per_voxel for scan in training)
        self.steps_per_epoch = max(math.ceil(voxels / (recipe.batch * spec.patch)), _FEWEST_STEPS)
        shares = self.sampler.class_points / self.sampler.class_points.sum()
        self.class_weights = torch.tensor(
            shares.clip(1e-3) ** -recipe.class_weighting, dtype=torch.float32
        )

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Draw a batch and give its loss."""
        graph, targets, counts = draw_batch(self.sampler, self.spec, self.recipe, rng)
        device = device_of(network)
        levels = to_tensors(graph, device)
        with mixed_precision(device):
            logits = network(levels).float()
        loss = self.loss(logits, levels, tensor_on(device, targets))
        return Batch(loss, int(counts.sum()), len(counts))

    def loss(self, logits: Tensor, levels: list[Level[Tensor]], targets: Tensor) -> Tensor:
        """Of the (N, C) logits that a network gave for the levels."""
        return compute_segment_loss(
            logits, targets, self.class_weights.to(logits.device), self.recipe
        )

    def scores(self, network: nn.Module) -> Scores:
        """The scores on the validation data, at full resolution."""
        predictor, parts = SegmentTorchPredictor(network), []
        for crop in self.validation:
            xyz = crop.xyz.astype(np.float64)
            predicted, _ = classify_points(xyz, crop.values, np.ones(3), self.spec, predictor)
            parts.append(Scores.of(self.spec.classes.names, crop.labels, predicted))
        return Scores.pooled(parts)

    def validate(self, network: nn.Module) -> float:
        """The validation mIoU."""
        scores = self.scores(network)
        self._rounds[scores.miou] = scores
        return scores.miou

    def missed_classes(self, miou: float) -> list[str]:
        """The validation data's classes with an IoU of 0, in the round that gave this score."""
        scores = self._rounds.get(miou)
        return [] if scores is None else list(compress(scores.names, scores.accuracy == 0))

    def record(self, score: float) -> dict[str, Any]:
        scans = len(self.sampler.scans)
        return {"scans": scans, "points": self.points, "validation_miou": round(score, 2)}


def compute_segment_loss(
    logits: Tensor, targets: Tensor, class_weights: Tensor, recipe: SegmentRecipe
) -> Tensor:
    """Cross-entropy plus soft IoU of (N, C) logits. Rows with a negative target are left out."""
    # With a row a class, every sum below runs along long rows, which is several times quicker.
    log_chances = logits.T.log_softmax(dim=0)
    truth = (targets == torch.arange(logits.shape[1], device=logits.device)[:, None]).float()
    weights = class_weights @ truth
    wanted = (1 - recipe.label_smoothing) * truth + recipe.label_smoothing / len(truth)
    loss = -(log_chances * (wanted * weights)).sum() / weights.sum().clamp_min(1e-6)
    if recipe.overlap_loss:
        chances = log_chances.exp()
        hits, sizes = (chances * truth).sum(dim=1), truth.sum(dim=1)
        unions = chances @ (targets >= 0).float() + sizes - hits
        present = sizes > 0
        missed = (1 - hits / unions.clamp_min(1e-6))[present]
        loss = loss + recipe.overlap_loss * missed.sum() / present.sum().clamp_min(1)
    return loss
