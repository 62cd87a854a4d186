"""Files that earlier releases wrote still open, and give the results that they gave then."""

import csv
import shutil

import numpy as np
import pytest
from safetensors import safe_open

import pointwright as pw
from tests.released import inputs
from tests.released.inputs import FILES

RESULTS = dict(np.load(FILES / "results.npz"))
MODELS = {"segment-1.safetensors": 1, "complete-1.safetensors": 1, "segment-2.safetensors": 2}


@pytest.mark.parametrize(("name", "version"), MODELS.items())
def test_the_stored_models_are_of_each_format(name, version):
    with safe_open(FILES / name, "numpy") as file:
        assert file.metadata()["format_version"] == str(version)


@pytest.mark.parametrize("name", [*MODELS, "segment.onnx"])
def test_a_stored_model_gives_its_old_results(name):
    np.testing.assert_allclose(inputs.predict(FILES / name), RESULTS[name], atol=1e-4)


@pytest.mark.parametrize("task", ["segment", "complete"])
def test_a_stored_checkpoint_resumes_to_its_old_results(task, tmp_path, caplog):
    shutil.copy(FILES / f"{task}.checkpoint", tmp_path)
    with caplog.at_level("INFO", "pointwright"):
        resumed = inputs.train(task, tmp_path / f"{task}.safetensors", resume=True)
    assert "Resuming at 75%" in caplog.text
    expected = RESULTS[f"{task}.checkpoint"]
    np.testing.assert_allclose(inputs.predict(resumed.model), expected, atol=2e-3)


def test_nothing_has_moved_since_a_stored_survey_of_the_same_face():
    survey = pw.measure("face/face.laz", "face/support.yaml", since=FILES / "supports.csv")
    changes = [
        figure.value
        for support in survey.supports
        for name, figure in support.figures.items()
        if "_change_" in name or name.startswith("moved")
    ]
    assert np.isfinite(changes).sum() >= 4 * 6
    assert (survey.comparison.motion.kind, survey.comparison.moved) == ("still", {})
    assert np.nanmax(np.abs(changes)) < 1  # Millimetres: the seam is found differently today.
    with (FILES / "supports.csv").open(encoding="utf-8-sig") as stream:
        stored = list(csv.DictReader(stream))
    for support, row in zip(survey.supports, stored, strict=True):
        values = {name: figure.value for name, figure in support.figures.items()}
        grown = 1000 * (values["height_m"] - float(row["height_m"] or "nan"))
        assert values["height_change_mm"] == pytest.approx(grown, abs=0.1, nan_ok=True)
        assert max(abs(values[name]) for name in values if name.endswith("_change_deg")) < 0.1
