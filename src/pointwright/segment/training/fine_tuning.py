"""Fine-tuning on few labels, or on some of a model's classes, without forgetting the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.learn.devices import device_of
from pointwright.learn.distributed import ProcessGroup
from pointwright.learn.loop import Batch
from pointwright.segment.classes import IGNORED
from pointwright.segment.graph import Level
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.batches import draw_batch
from pointwright.segment.training.crops import CropSampler, LabelledScan, SlabSampler
from pointwright.segment.training.recipes import SegmentRecipe
from pointwright.segment.training.task import SegmentTrainingTask, compute_segment_loss

_GENTLE_RATE = 1e-3
# However few they are, the labels of a class weigh as much as this share of a batch's voxels.
# A new class can take about that share from the others, beyond the voxels that it has labels for.
_MIN_CLASS_SHARE = 0.015
_FEATURE_WEIGHT = 10.0
_REPLAY_WEIGHT = 0.5
_IMAGINED_VOXELS = 2000
_LONGEST_STEP = 1.5
_PULL_PER_STEP = 0.02
_TEMPERATURE = 2.0
_EXCLUDED_LOGIT = -1e4

_SAMPLED_CROPS = 12
_SAMPLED_VOXELS = 24_000
_FEWEST_LABELS_PER_CROP = 30
_CLASSIFIER_STEPS = 150
_CLASSIFIER_RATE = 0.05
_CLASSIFIER_PENALTY = 1e-4


class VoxelFeatures(NamedTuple):
    """N voxels as a network's classifier sees them."""

    features: Tensor
    """(N, F) the classifier's input."""
    targets: Tensor
    """(N,) as in a `VoxelBatch`."""


def soften_recipe(recipe: SegmentRecipe) -> SegmentRecipe:
    """Return the recipe with a low learning rate, no weight decay, and batch norm frozen."""
    rate = min(recipe.optimisation.rate, _GENTLE_RATE)
    optimisation = replace(recipe.optimisation, rate=rate, weight_decay=0.0, settle=0.0)
    return replace(recipe, optimisation=optimisation)


class SegmentFineTuning(SegmentTrainingTask):
    """Learns from the labels, and from the starting model wherever they say nothing.

    This is learning without forgetting (Li and Hoiem 2016) with positive and unlabelled data. An
    unlabelled voxel is drawn to the starting model's answer by a bounded loss, which gives way
    where the voxel is like the labelled ones of another class.
    """

    def __init__(
        self,
        training: Sequence[LabelledScan],
        validation: Sequence[LabelledScan],
        spec: SegmentSpec,
        recipe: SegmentRecipe,
        teacher: nn.Module,
        teacher_names: Sequence[str],
    ) -> None:
        super().__init__(training, validation, spec, soften_recipe(recipe))
        self.sampler = SlabSampler(training, recipe.balance, spec.voxel)
        self.teacher, names = teacher.eval(), spec.classes.names
        self._is_old = torch.tensor([name in teacher_names for name in names])
        self._teacher_rows = [teacher_names.index(n) if n in teacher_names else 0 for n in names]
        # For each target, the classes among which the teacher's odds are kept: those that a class
        # label says nothing about, those of a set, and for no label the classes that have none.
        has_no_labels = torch.from_numpy(self.sampler.class_points[None, : len(names)] == 0)
        classes, sets = self.members[: len(names)], self.members[len(names) :]
        self._distilled = torch.cat([~classes, sets, has_no_labels]) & self._is_old

    def run_batch(self, network: nn.Module, rng: np.random.Generator) -> Batch:
        """Return a batch's loss, with a penalty on any change of the hidden layers' outputs.

        A class that the scans do not hold has no answers to learn from, and lasts only as long as
        the features do. So the weights are also pulled back, which bounds their drift in any run.
        """
        self.teacher.to(device_of(network))
        with torch.no_grad():
            for name, weight in network.named_parameters():
                if not name.startswith("classifier."):
                    weight.lerp_(self.teacher.get_parameter(name), _PULL_PER_STEP)
        with _record_features(network) as found, _record_features(self.teacher) as wanted:
            batch = super().run_batch(network, rng)
        changes = [
            functional.mse_loss(new.float(), old) / old.square().mean().clamp_min(1e-6)
            for new, old in zip(found, wanted, strict=True)
        ]
        imagined = self._imagine_features(wanted[-1], rng)
        replay = self._compute_replay_loss(network.get_submodule("classifier")(imagined), imagined)
        penalty = _FEATURE_WEIGHT * torch.stack(changes).mean()
        return batch._replace(loss=batch.loss + penalty + replay)

    def loss(self, logits: Tensor, levels: list[Level[Tensor]], targets: Tensor) -> Tensor:
        """Return the loss of the labels, plus that of departing from the teacher's answers."""
        with torch.no_grad():
            taught = self.teacher(levels)
        return self._compute_loss(logits, taught, targets)

    def fit_new_classes(self, network: nn.Module) -> None:
        """Fit the classifier's rows for the classes that the teacher lacks, and nothing else."""
        if self._is_old.all():
            return
        sample = _concatenate(sample_features(network, self.sampler, self.spec, self.recipe))
        with torch.no_grad():
            taught = self.teacher.get_submodule("classifier")(sample.features)
        imagined = self._imagine_features(sample.features, np.random.default_rng(0))

        def compute_loss(logits: Tensor) -> Tensor:
            real, others = logits.split([len(taught), len(imagined)])
            replay = self._compute_replay_loss(others, imagined)
            return self._compute_loss(real, taught, sample.targets) + replay

        fit_classifier(network, torch.cat([sample.features, imagined]), compute_loss, ~self._is_old)

    @torch.no_grad()
    def _imagine_features(self, features: Tensor, rng: np.random.Generator) -> Tensor:
        """Return (M, F) inputs of the classifier that stand in for the teacher's classes.

        Each is one of the (N, F) real ones, moved along a class's weights. Without them, a new
        class could take over an old one that these scans do not hold.
        """
        weight = self.teacher.get_parameter("classifier.weight")
        directions = functional.normalize(weight - weight.mean(dim=0), dim=1)
        rows = features[rng.integers(len(features), size=_IMAGINED_VOXELS)]
        chosen = directions[rng.integers(len(weight), size=_IMAGINED_VOXELS)]
        steps = rows.new_tensor(rng.uniform(0, _LONGEST_STEP, (_IMAGINED_VOXELS, 1)))
        return (rows + chosen * steps * rows.norm(dim=1, keepdim=True)).relu()

    def _compute_replay_loss(self, logits: Tensor, imagined: Tensor) -> Tensor:
        """Return the loss of the logits for imagined features, which have no labels."""
        with torch.no_grad():
            taught = self.teacher.get_submodule("classifier")(imagined)
        targets = torch.full((len(logits),), IGNORED, device=logits.device)
        return _REPLAY_WEIGHT * self._compute_loss(logits, taught, targets)

    def _compute_loss(self, logits: Tensor, taught: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of (N, C) logits, given the teacher's logits for its own classes."""
        device, (voxels, classes) = logits.device, logits.shape
        is_old, members = self._is_old.to(device)[:, None], self.members.to(device)
        # The teacher's share for classes that the new model lacks says nothing about its own.
        wanted = taught.T.softmax(dim=0)[self._teacher_rows].masked_fill(~is_old, 0)
        wanted = wanted.masked_fill(targets >= 0, 0)
        trust, log_probabilities = wanted.sum(dim=0), logits.T.log_softmax(dim=0)
        # The squared Hellinger distance, scaled to match the cross-entropy near its minimum.
        overlap = (trust * wanted).sqrt() * (log_probabilities / 2).exp()
        departure = 2 * (trust.sum() - overlap.sum())

        counts = torch.bincount(targets + 1, minlength=len(members) + 1)[1:].float()
        totals = counts.clamp_min(_MIN_CLASS_SHARE * voxels).masked_fill(counts == 0, 0)
        weights = totals / counts.clamp_min(1)
        labels = compute_segment_loss(logits, targets, weights, self.recipe, members[classes:])

        is_excluded = ~self._distilled.to(device)[targets].T
        softened, goal = (
            (one / _TEMPERATURE).masked_fill(is_excluded, _EXCLUDED_LOGIT).log_softmax(dim=0)
            for one in (logits.T, taught.T[self._teacher_rows])
        )
        divergence = (goal.exp() * (goal - softened)).sum()
        return (totals.sum() * labels + departure + divergence) / voxels


@contextmanager
def _record_features(network: nn.Module) -> Iterator[list[Tensor]]:
    """Yield a list that receives the input of each `swift` stage's exit, and the classifier's."""
    features: list[Tensor] = []
    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if name.endswith(("classifier", "exit")):
                hook = layer.register_forward_pre_hook(lambda _, rows: features.append(rows[0]))
                hooks.enter_context(hook)
        yield features


def sample_features(
    network: nn.Module, sampler: CropSampler, spec: SegmentSpec, recipe: SegmentRecipe
) -> list[VoxelFeatures]:
    """Return the features of voxels from each of some crops, which are the same in every run.

    The voxels are thinned at random, except that a crop with few labels keeps them all.
    """
    augmentation = replace(recipe.augmentation, mix=0.0, pastes=0)
    recipe, rng = replace(recipe, batch=1, augmentation=augmentation), np.random.default_rng(0)
    encoder, samples = deepcopy(network).eval(), []
    encoder.register_module("classifier", nn.Identity())
    for _ in range(_SAMPLED_CROPS):
        graph, targets, _ = draw_batch(sampler, spec, recipe, rng)
        with torch.no_grad():
            features = encoder(to_tensors(graph, device_of(encoder)))
        order = rng.permutation(len(targets))
        labelled = order[targets[order] >= 0][:_FEWEST_LABELS_PER_CROP]
        rows = np.union1d(order[: _SAMPLED_VOXELS // _SAMPLED_CROPS], labelled)
        samples.append(VoxelFeatures(features[rows], torch.from_numpy(targets[rows])))
    return samples


def fit_classifier(
    network: nn.Module,
    features: Tensor,
    compute_loss: Callable[[Tensor], Tensor],
    is_fitted: Tensor,
) -> None:
    """Set some rows of the classifier so that the loss of its logits for (N, F) features is low.

    `is_fitted` (C,) says which rows. They are fitted from zero by Adam, on standardised features.
    """
    classifier = network.get_submodule("classifier")
    assert isinstance(classifier, nn.Linear)
    mean, spread = features.mean(dim=0), features.std(dim=0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-6
    standard = ((features - mean) / spread).T.contiguous()
    weight = torch.zeros_like(classifier.weight, requires_grad=True)
    bias = torch.zeros_like(classifier.bias, requires_grad=True)
    with torch.no_grad():
        fixed = classifier(features).T
    optimiser = torch.optim.Adam([weight, bias], lr=_CLASSIFIER_RATE)
    for _ in range(_CLASSIFIER_STEPS):
        logits = torch.where(is_fitted[:, None], weight @ standard + bias[:, None], fixed)
        optimiser.zero_grad()
        (compute_loss(logits.T) + _CLASSIFIER_PENALTY * weight.square().sum()).backward()
        optimiser.step()
    with torch.no_grad():
        classifier.weight[is_fitted] = (weight / spread)[is_fitted]
        classifier.bias[is_fitted] = (bias - weight @ (mean / spread))[is_fitted]
        if (group := ProcessGroup()).size > 1:  # All processes must start from equal weights.
            group.average([classifier.weight, classifier.bias])


def fit_to_labels(
    network: nn.Module, samples: Sequence[VoxelFeatures], task: SegmentTrainingTask
) -> None:
    """Fit the whole classifier to the labelled voxels: a linear probe."""
    features, targets = _concatenate(samples)
    rows = targets >= 0
    if rows.any():
        is_fitted = torch.ones(len(task.spec.classes), dtype=torch.bool)
        wanted = targets[rows]
        fit_classifier(network, features[rows], lambda z: task.label_loss(z, wanted), is_fitted)


def _concatenate(samples: Sequence[VoxelFeatures]) -> VoxelFeatures:
    return VoxelFeatures(*map(torch.cat, zip(*samples, strict=True)))
