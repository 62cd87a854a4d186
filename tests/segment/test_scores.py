import numpy as np
import pytest
import torch
from sklearn import metrics

from pointwright.segment.metrics import Scores
from pointwright.segment.training.recipes import RECIPES
from pointwright.segment.training.task import compute_segment_loss


@pytest.mark.parametrize("seed", range(4))
def test_scores_are_scikit_learns(seed):
    truth, predicted = np.random.default_rng(seed).integers(4, size=(2, 300))
    halves = [Scores.from_indices("abcd", truth[half], predicted[half]) for half in np.s_[:40, 40:]]
    scores = Scores.pool(halves)
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(truth, predicted))
    expected = [
        metrics.jaccard_score(truth, predicted, average="macro"),
        metrics.accuracy_score(truth, predicted),
        metrics.balanced_accuracy_score(truth, predicted),
        metrics.f1_score(truth, predicted, average="macro"),
    ]
    found = [scores.miou, scores.oa, scores.macc, scores.mean_f1]
    assert found == pytest.approx(100 * np.array(expected))


def test_the_mean_is_over_the_classes_of_the_truth():
    scores = Scores.from_indices("abcd", np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2]))
    assert scores.miou == pytest.approx((100 + 50) / 2)
    assert [row["absent"] for row in scores.as_dict()["classes"].values()] == [0, 0, 0, 1]


def test_ignored_ids_change_no_score():
    scores = Scores.from_indices("ab", np.array([0, 1, -1, -1]), np.array([0, 1, 0, 1]))
    assert (scores.miou, scores.points) == (100, 2)


@pytest.mark.parametrize("recipe", RECIPES)
def test_ignored_ids_change_neither_the_loss_nor_its_gradient(recipe):
    torch.manual_seed(0)
    logits, targets = torch.randn(60, 4, requires_grad=True), torch.randint(-1, 4, (60,))
    weights, kept = torch.rand(4) + 0.5, targets >= 0
    loss = compute_segment_loss(logits, targets, weights, RECIPES[recipe])
    without = compute_segment_loss(logits[kept], targets[kept], weights, RECIPES[recipe])
    torch.testing.assert_close(loss, without)
    assert not torch.autograd.grad(loss, logits)[0][~kept].any()


@pytest.mark.parametrize(
    ("recipe", "weights"), [("supports", [1, 2, 5.0]), ("indoor", [1, 1, 1.0])]
)
def test_the_loss_is_pytorchs_cross_entropy(recipe, weights):
    torch.manual_seed(0)
    logits, targets, weights = (
        torch.randn(60, 3),
        torch.randint(-1, 3, (60,)),
        torch.tensor(weights),
    )
    expected = torch.nn.functional.cross_entropy(
        logits, targets, weights, ignore_index=-1, label_smoothing=RECIPES[recipe].label_smoothing
    )
    torch.testing.assert_close(
        compute_segment_loss(logits, targets, weights, RECIPES[recipe]), expected
    )
