"""Completion as the training loop sees it: batches with a loss, and a validation score."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from pointwright.complete.inference import infer_shape, prepare_input, prepare_turned_input
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.networks.losses import TrainingBatch
from pointwright.complete.networks.predictor import CompleteTorchPredictor
from pointwright.complete.spec import POINTS, CompleteSpec
from pointwright.complete.training.sources import CompletionExample, ExampleSource
from pointwright.complete.training.viewpoints import draw_rotation
from pointwright.geometry.boxes import bounds
from pointwright.learn.devices import device_of, tensor_on
from pointwright.learn.loop import Batch

_FEWEST_STEPS = 8
_VIEWS_TO_VALIDATE = 48
_MOST_VIEWS_OF_A_SHAPE = 4
# Of lone objects. Some stay tilted, so that the network learns to expect a high error of them.
_TILTED_SHARE = 0.22
_LEFT_TILTED_SHARE = 0.04


class CompleteTrainingTask:
    """Trains on some shapes, and validates by F-score on others. An epoch is one view of each."""

    score_name = "F-score (%)"

    def __init__(
        self,
        training: Sequence[ExampleSource],
        validation: Sequence[ExampleSource],
        spec: CompleteSpec,
        batch: int,
        teacher: nn.Module | None = None,
    ) -> None:
        self.sources, self.spec, self.batch, self._teacher = training, spec, batch, teacher
        self.optimisation = spec.network.optimisation
        self.usual_epochs: float | None = None
        self.steps_per_epoch = max(math.ceil(len(training) / batch), _FEWEST_STEPS)
        rng = np.random.default_rng(0)
        rows = np.tile(rng.permutation(len(validation)), _MOST_VIEWS_OF_A_SHAPE)
        self.validation = [
            validation[row].draw_plain(rng, POINTS) for row in rows[:_VIEWS_TO_VALIDATE]
        ]

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Draw a batch of augmented views, and return its loss."""
        examples = [source.draw_augmented(rng) for source in self.choose_sources(rng)]
        columns = zip(*(self._to_arrays(example, rng) for example in examples), strict=True)
        arrays = (np.stack(column, dtype=np.float32) for column in columns)
        *inputs, truth, normals, box = (tensor_on(device_of(network), array) for array in arrays)
        batch = TrainingBatch(inputs, truth, normals, box)
        points = sum(len(example.partial.xyz) for example in examples)
        return Batch(self.spec.network.loss(network, batch, self._teacher), points, len(examples))

    def choose_sources(self, rng: np.random.Generator) -> list[ExampleSource]:
        """Return the shapes of one batch."""
        return [self.sources[row] for row in rng.choice(len(self.sources), self.batch)]

    def score_examples(
        self, network: nn.Module, examples: Sequence[CompletionExample]
    ) -> ShapeScores:
        """Complete each example by the normal inference pipeline, and return the mean scores."""
        predictor = CompleteTorchPredictor(network)
        return ShapeScores.mean(
            [
                ShapeScores.compare(infer_shape(view, self.spec, predictor).shape.xyz, truth.xyz)
                for view, truth in examples
            ]
        )

    def validate(self, network: nn.Module) -> float:
        """Return the validation F-score, in percent."""
        return 100 * self.score_examples(network, self.validation).f_score

    def record(self, score: float) -> dict[str, Any]:
        return {"batch": self.batch, "validation_f_score": round(score / 100, 3)}

    def _to_arrays(
        self, example: CompletionExample, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """Return one example's rows of a `TrainingBatch`, in the network's frame."""
        (partial, (xyz, normals)), chance = example, 1.0
        if self.spec.network.free_space and not partial.surroundings:
            chance = rng.random()
        if chance < _TILTED_SHARE:
            turn = draw_rotation(rng)
            partial = partial._replace(xyz=partial.xyz @ turn, sensor=partial.sensor @ turn)
            xyz, normals = xyz @ turn, normals @ turn
        given = prepare_input(partial, self.spec)
        if _LEFT_TILTED_SHARE < chance < _TILTED_SHARE:
            given = prepare_turned_input(partial, self.spec, given) or given
        truth = given.frame.to_network(xyz)
        return *given.arrays, truth, normals @ given.frame.axes, bounds(truth)
