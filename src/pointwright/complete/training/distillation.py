"""Fine-tuning a pruned network to complete shapes as the original does."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from torch import nn

from pointwright.complete.inference import prepare_input
from pointwright.complete.networks.predictor import CompleteTorchPredictor
from pointwright.complete.spec import POINTS, CompleteSpec
from pointwright.complete.training.furniture import FURNITURE_PERCENTAGES
from pointwright.complete.training.generated import SHAPE_PERCENTAGES
from pointwright.complete.training.options import BATCH
from pointwright.complete.training.sources import ExampleSource, ScannedMesh
from pointwright.complete.training.task import CompleteTrainingTask

_GENERATED_SHAPES = 600
_GENERATED_SHARE = 0.4
_FURNITURE_EVERY = 5
# A network completes shapes in general if its CD-L1 on a few generated shapes is below this.
_GENERAL_BELOW = 12
_FEW_VIEWS = 8


class CompleteDistillation(CompleteTrainingTask):
    """Learns from the true shapes and from the results of the original network.

    If the original completes shapes in general, generated shapes are mixed with the user's, so that
    the pruned network keeps that skill.
    """

    predictor = CompleteTorchPredictor

    def __init__(
        self,
        training: Sequence[ExampleSource],
        validation: Sequence[ExampleSource],
        spec: CompleteSpec,
        teacher: nn.Module,
    ) -> None:
        super().__init__(training, validation, spec, BATCH, teacher)
        self.teacher, settings = teacher, spec.network
        self.optimisation = replace(
            self.optimisation, rate=settings.fine_tune_rate, weight_decay=0.0
        )
        self.usual_epochs = settings.fine_tune_steps / self.steps_per_epoch
        self.samples = [
            prepare_input(view, spec).arrays for view, _ in self.validation[:_FEW_VIEWS]
        ]
        self._generate_shape, rng = cache(_generate_shape), np.random.default_rng(0)
        views = [self._generate_shape(seed).draw_plain(rng, POINTS) for seed in range(_FEW_VIEWS)]
        is_general = self.score_examples(teacher, views).cd_l1 < _GENERAL_BELOW
        self.generated_share = _GENERATED_SHARE if is_general else 0.0

    def choose_sources(self, rng: np.random.Generator) -> list[ExampleSource]:
        count = rng.binomial(self.batch, self.generated_share)
        seeds = rng.integers(_GENERATED_SHAPES, size=count).tolist()
        return [*map(self._generate_shape, seeds), *super().choose_sources(rng)[count:]]

    def score_network(self, network: nn.Module) -> float:
        return self.score_examples(network, self.validation).cd_l1


def _generate_shape(seed: int) -> ScannedMesh:
    rng = np.random.default_rng(seed)
    is_furniture = seed % _FURNITURE_EVERY == _FURNITURE_EVERY - 1
    percentages = FURNITURE_PERCENTAGES if is_furniture else SHAPE_PERCENTAGES
    generators = [make for make, percent in percentages.items() for _ in range(percent)]
    mesh = generators[rng.integers(len(generators))](rng)
    return ScannedMesh(mesh, "furniture" if is_furniture else "object")
