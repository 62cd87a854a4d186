"""Completion as the training loop sees it: a loss and a validation score."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import nn

from pointwright.complete.inference import infer_shape, prepare_input
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.networks.losses import TrainingBatch, anchor_loss, pcn_loss
from pointwright.complete.networks.pcn import Pcn
from pointwright.complete.networks.predictor import CompleteTorchPredictor, build_network
from pointwright.complete.spec import POINTS, CompleteSpec
from pointwright.complete.training.options import OPTIMISATION
from pointwright.complete.training.sources import CompletionExample, ExampleSource
from pointwright.geometry.boxes import bounds
from pointwright.learn.devices import CPU, device_of, keep_random_state, seed_draws, tensor_on
from pointwright.learn.loop import Batch

_FEWEST_STEPS = 8
_VIEWS_TO_VALIDATE = 32
_MOST_VIEWS_OF_A_SHAPE = 4


class CompleteTrainingTask:
    """Learns from some shapes and is scored by F-score on others. An epoch shows each once."""

    score_name = "F-score (%)"
    teacher: Any = None
    """A network of the same kind, whose results are learnt beside the truth."""

    def __init__(
        self,
        training: Sequence[ExampleSource],
        held: Sequence[ExampleSource],
        spec: CompleteSpec,
        batch: int,
    ) -> None:
        self.sources, self.spec, self.batch = training, spec, batch
        self.optimisation = OPTIMISATION[spec.network.network]
        self.usual_epochs: float | None = None
        self.steps_per_epoch = max(math.ceil(len(training) / batch), _FEWEST_STEPS)
        rng = np.random.default_rng(0)
        shown = np.tile(rng.permutation(len(held)), _MOST_VIEWS_OF_A_SHAPE)[:_VIEWS_TO_VALIDATE]
        self.validation = [held[row].plain(rng, POINTS) for row in shown]

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Draw a batch and give its loss."""
        drawn = [source.draw(rng) for source in self.choose(rng)]
        columns = zip(*map(self._arrays, drawn), strict=True)
        arrays = (np.stack(part, dtype=np.float32) for part in columns)
        batch = TrainingBatch(*(tensor_on(device_of(network), array) for array in arrays))
        points = sum(len(seen.xyz) for seen, _ in drawn)
        loss: Any = pcn_loss if isinstance(network, Pcn) else anchor_loss
        return Batch(loss(network, batch, self.teacher), points, self.batch * self.spec.points)

    def choose(self, rng: np.random.Generator) -> list[ExampleSource]:
        """The shapes of a batch."""
        return [self.sources[row] for row in rng.choice(len(self.sources), self.batch)]

    def scores(self, network: nn.Module, examples: Sequence[CompletionExample]) -> ShapeScores:
        """The mean scores of finished results."""
        predictor = CompleteTorchPredictor(network)
        return ShapeScores.mean(
            [
                ShapeScores.of(infer_shape(seen, self.spec, predictor).shape.xyz, truth.xyz)
                for seen, truth in examples
            ]
        )

    def validate(self, network: nn.Module) -> float:
        """The validation F-score, in percent."""
        return 100 * self.scores(network, self.validation).f_score

    def record(self, score: float) -> dict[str, Any]:
        return {"batch": self.batch, "validation_f_score": round(score / 100, 3)}

    def _arrays(self, example: CompletionExample) -> tuple[np.ndarray, ...]:
        given = prepare_input(example.seen, self.spec)
        truth = given.frame.inward(example.truth.xyz)
        normals = example.truth.normals @ given.frame.axes
        return given.points, given.view, truth, normals, bounds(truth)


def starting_network(
    spec: CompleteSpec, seed: int, weights: Mapping[str, np.ndarray] | None
) -> nn.Module:
    """The network with the weights of a model to fine-tune, or with random ones from the seed."""
    with keep_random_state():
        seed_draws(CPU, seed)
        return build_network(spec, weights)
