import random
from copy import deepcopy

import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.spec import CompleteSpec, PcnSettings
from pointwright.complete.training.distillation import CompleteDistillation
from pointwright.complete.training.sources import StoredPair
from pointwright.learn.devices import get_weights
from pointwright.learn.model_file import write_model
from pointwright.tasks import read_model_source

PCN = CompleteSpec(
    network=PcnSettings(first=(16, 32), second=(32, 32), coarse=(32, 32), folding=(32, 32)),
    training={"shapes": 1},
)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("pointwright.learn.pruning.shrink._RANKING_BATCHES", 4)
    monkeypatch.setattr("pointwright.complete.training.task._VIEWS_TO_VALIDATE", 1)
    monkeypatch.setattr("pointwright.complete.training.distillation._FEW_VIEWS", 1)
    monkeypatch.setattr("pointwright.complete.training.distillation._GENERATED_SHAPES", 2)
    monkeypatch.setattr("pointwright.learn.loop._ROUNDS", 1)
    monkeypatch.setattr("pointwright.api.train.draw_curves", lambda *_: None)
    monkeypatch.setattr("pointwright.learn.pruning.run._TIMING_SECONDS", 0)


def test_a_pruned_anchor_loses_blocks_and_still_completes(model, carton, seen, truth, tmp_path):
    for number in range(5):
        carton((0.3, 0.1 + number / 20, 0.15)).export(tmp_path / f"{number}.stl")
    generators = torch.get_rng_state().tolist(), random.getstate()
    weights = deepcopy(model.predictor.get_weights())
    done = pw.prune(model, tmp_path, tmp_path / "m", epochs=1)
    assert (torch.get_rng_state().tolist(), random.getstate()) == generators
    np.testing.assert_equal(model.predictor.get_weights(), weights)
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.prune(model, tmp_path, tmp_path / "m", epochs=1)
    assert done.after.file_bytes <= done.before.file_bytes / 2
    assert 0 in done.channels.values()
    pruned = pw.load_model(done.model)
    assert pruned.spec.training["credit"] == model.spec.training["credit"]
    whole = pruned.complete(pw.PointCloud(seen)).xyz
    assert ShapeScores.compare(whole, truth).cd_l1 < 0.4 * ShapeScores.compare(seen, truth).cd_l1


def test_pcn_is_pruned_on_pairs(pairs, tmp_path):
    write_model(tmp_path / "pcn", get_weights(PCN.network.build()), PCN.model_dump())
    done = pw.prune(tmp_path / "pcn", pairs, tmp_path / "m", epochs=1, keep=0.6)
    assert done.after.file_bytes <= 0.6 * done.before.file_bytes
    scores = pw.evaluate_complete(pairs, done.model).scores.completed
    assert scores.cd_l1 == pytest.approx(done.after.score, rel=0.02)


def test_generated_shapes_join_in_only_if_the_original_knows_them(model, pairs):
    own = [StoredPair(pairs / "partial" / "carton.ply", pairs / "complete" / "carton.ply")]
    for spec, teacher in (
        (model.spec, read_model_source(model).build_network().eval()),
        (PCN, PCN.network.build()),
    ):
        distillation = CompleteDistillation(own, own, spec, teacher)
        chosen = distillation.choose_sources(np.random.default_rng(0))
        assert (chosen == 8 * own) == (spec is PCN)
