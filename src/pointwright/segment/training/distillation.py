"""Fine-tuning a pruned network to label as the original does (Hinton et al. 2015)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.schedule import Optimisation
from pointwright.segment.graph import Level
from pointwright.segment.networks.predictor import SegmentTorchPredictor
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.batches import draw_batch
from pointwright.segment.training.crops import LabelledScan
from pointwright.segment.training.recipes import RECIPES
from pointwright.segment.training.task import SegmentTrainingTask

_OPTIMISATION = Optimisation("muon", 1e-3, warm_up=0.03, settle=0.0, averaging=0.05)
# A run for which no length is given sees this many voxels.
_USUAL_VOXELS = 20_000_000
_TEMPERATURE = 2.0
_LABEL_WEIGHT = 0.1


class SegmentDistillation(SegmentTrainingTask):
    """Learns mostly from the original's class scores, which reflect more data than these scans."""

    predictor = SegmentTorchPredictor

    def __init__(
        self,
        training: Sequence[LabelledScan],
        validation: Sequence[LabelledScan],
        spec: SegmentSpec,
        teacher: nn.Module,
    ) -> None:
        original = RECIPES.get(spec.training.get("recipe", ""), RECIPES["default"])
        recipe = replace(original, optimisation=_OPTIMISATION, balance=max(original.balance, 0.5))
        super().__init__(training, validation, spec, recipe)
        self.teacher = teacher
        self.usual_epochs = _USUAL_VOXELS // (recipe.batch * spec.patch) / self.steps_per_epoch
        self.samples = [(draw_batch(self.sampler, spec, recipe, np.random.default_rng(0)).graph,)]

    def loss(self, logits: Tensor, levels: list[Level[Tensor]], targets: Tensor) -> Tensor:
        """Return the KL divergence from the teacher's softened output, plus some label loss."""
        with torch.no_grad():
            wanted = (self.teacher(levels).T / _TEMPERATURE).log_softmax(dim=0)
        given = (logits.T / _TEMPERATURE).log_softmax(dim=0)
        divergence = _TEMPERATURE**2 * (wanted.exp() * (wanted - given)).sum() / len(logits)
        return divergence + _LABEL_WEIGHT * super().loss(logits, levels, targets)

    def score_network(self, network: nn.Module) -> float:
        return self.score_validation(network).miou
