"""Teaching a pruned network to complete shapes as the original does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from torch import nn

from pointwright.complete.inference import prepare_input
from pointwright.complete.networks.predictor import CompleteTorchPredictor, build_network
from pointwright.complete.spec import POINTS, CompleteSpec
from pointwright.complete.training.generated import SHAPE_PERCENTAGES
from pointwright.complete.training.options import BATCH
from pointwright.complete.training.sources import ExampleSource, ScannedMesh
from pointwright.complete.training.task import CompleteTrainingTask

# The learning rate and the steps of a run for which no length is given.
_SCHEDULES = {"anchor": (3e-3, 7200), "pcn": (1e-4, 500)}
_GENERATED_SHAPES = 600
_GENERATED_SHARE = 0.4
# A network knows the generated shapes if its CD-L1 on a few is below this.
_KNOWN_BELOW = 12
_FEW = 8


class CompleteDistillation(CompleteTrainingTask):
    """The truth and the original both teach.

    An original that can complete shapes in general is kept so, by generated ones among the user's.
    """

    predictor = CompleteTorchPredictor

    def __init__(
        self,
        training: Sequence[ExampleSource],
        held: Sequence[ExampleSource],
        spec: CompleteSpec,
        teacher: nn.Module,
    ) -> None:
        super().__init__(training, held, spec, BATCH)
        rate, steps = _SCHEDULES[spec.network.network]
        self.optimisation = replace(self.optimisation, rate=rate, weight_decay=0.0)
        self.teacher, self.usual_epochs = teacher, steps / self.steps_per_epoch
        self.samples = [prepare_input(seen, spec)[:2] for seen, _ in self.validation[:_FEW]]
        self._generated, rng = cache(_generated), np.random.default_rng(0)
        trials = [self._generated(number).plain(rng, POINTS) for number in range(_FEW)]
        self._is_general = self.scores(teacher, trials).cd_l1 < _KNOWN_BELOW

    def choose(self, rng: np.random.Generator) -> list[ExampleSource]:
        count = rng.binomial(self.batch, _GENERATED_SHARE * self._is_general)
        numbers = rng.integers(_GENERATED_SHAPES, size=count).tolist()
        return [*map(self._generated, numbers), *super().choose(rng)[count:]]

    def build_student(self, channels: Mapping[str, int]) -> nn.Module:
        settings = self.spec.network.with_channels(channels)
        return build_network(self.spec.model_copy(update={"network": settings}))

    def score_network(self, network: nn.Module) -> float:
        return self.scores(network, self.validation).cd_l1


def _generated(number: int) -> ScannedMesh:
    rng = np.random.default_rng(number)
    kinds = [make for make, share in SHAPE_PERCENTAGES.items() for _ in range(share)]
    return ScannedMesh(kinds[rng.integers(len(kinds))](rng))
