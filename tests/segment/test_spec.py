"""What a model file stores: the scaling of its inputs, and the settings of its network."""

import numpy as np
import pytest
from pydantic import ValidationError

import pointwright as pw
from pointwright.geometry.voxels import voxelise
from pointwright.io.options import ReadOptions
from pointwright.learn.model_file import list_shipped_models, read_model, write_model
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import InputField, read_inputs
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.table import list_presets
from pointwright.segment.spec import SegmentSpec, migrate_spec
from pointwright.segment.training.store import prepare_scan

OLD_INPUTS = [
    {
        "name": "intensity",
        "optional": True,
        "scaling": "0 at the scan's 1st percentile and 1 at its 90th, clipped to 0..2.5",
    },
    {
        "name": "returns",
        "optional": True,
        "scaling": "1 if a later return follows; 1 if an earlier one came before",
    },
    {"name": "colour", "optional": False, "scaling": "0..1, from floats, 8 or 16 bits"},
]
OTHER_INTENSITY = {"low_percentile": 10, "high_percentile": 50, "clip": 1.5}


def test_old_sentences_become_the_numbers_that_the_old_code_used():
    old = {"inputs": OLD_INPUTS, "seed": 3}
    new = migrate_spec(old)
    assert [item["scaling"] for item in new["inputs"]] == [
        {"low_percentile": 1, "high_percentile": 90, "clip": 2.5},
        {},
        {"full_scales": [1, 255, 65535]},
    ]
    assert new["seed"] == 3
    assert migrate_spec(new) == new
    fields = [InputField.model_validate(item) for item in new["inputs"]]
    # A checkpoint is compared with the dump, and `info` shows the description.
    assert [field.model_dump(mode="json") for field in fields] == new["inputs"]
    assert [field.describe() for field in fields] == old["inputs"]


@pytest.mark.parametrize("dump", [{}, {"inputs": ["intensity", "frames"]}, {"inputs": 7}])
def test_the_migration_leaves_other_metadata_alone(dump):
    assert migrate_spec(dump) == dump


def test_fields_are_scaled_by_the_stored_numbers():
    ramp = np.arange(101.0)
    cloud = pw.PointCloud(np.ones((101, 3)), {"intensity": ramp, "rgb": np.c_[ramp, ramp, ramp]})
    inputs = [
        InputField(name="intensity", optional=False, scaling=OTHER_INTENSITY),
        InputField(name="colour", optional=False, scaling={"full_scales": (50, 200, 1000)}),
    ]
    values = read_inputs(cloud, inputs, slice(None), len(cloud))
    np.testing.assert_allclose(values[:, 0], ((ramp - 10) / 40).clip(0, 1.5), atol=1e-6)
    np.testing.assert_allclose(values[:, 1], ramp / 200, atol=1e-6)


def test_the_numbers_in_a_model_file_reach_labelling_and_fine_tuning(yard, tmp_path):
    weights, metadata = read_model(list_shipped_models()["aerial"])
    metadata = migrate_spec(metadata)
    write_model(tmp_path / "same", weights, metadata)
    metadata["inputs"][0]["scaling"] = OTHER_INTENSITY
    write_model(tmp_path / "other", weights, metadata)
    scan = yard(0, side=10.0)
    shipped, same, other = map(pw.load_model, ["aerial", tmp_path / "same", tmp_path / "other"])
    expected = shipped.segment(scan).confidence
    assert np.array_equal(same.segment(scan).confidence, expected)
    assert not np.array_equal(other.segment(scan).confidence, expected)

    pw.write(scan, tmp_path / "a.ply")
    prepared = prepare_scan(tmp_path / "a.ply", tmp_path, ReadOptions(), base=other.spec)
    assert prepared.read(np.arange(len(prepared.counts)))["intensity"].max() == 1.5


def test_a_field_with_the_scaling_of_another_is_refused():
    with pytest.raises(ValidationError, match="scaling of another field"):
        InputField(name="colour", optional=False, scaling=OTHER_INTENSITY)


def test_the_table_offers_the_documented_networks():
    ablations = {f"nfe-{step}" for step in range(1, 5)}
    assert list_presets().keys() >= {"swift", "randla", "randla-compact", "nfe", *ablations}


@pytest.mark.parametrize("name", list_presets())
def test_every_preset_survives_a_model_file_and_runs_on_its_own_graph(name):
    settings, classes = list_presets()[name].settings, Classes.from_ids([1, 2])
    spec = SegmentSpec(network=settings, classes=classes, inputs=(), voxel=0.5, patch=300)
    assert SegmentSpec.model_validate_json(spec.model_dump_json()) == spec
    rng = np.random.default_rng(0)
    voxels, _ = voxelise(rng.uniform(0, 9, (300, 3)), np.empty((300, 0), np.float32), np.ones(3))
    logits = spec.build_network().eval()(to_tensors(spec.graph(voxels, rng)))
    assert logits.shape == (len(voxels.keys), 2)
    if name == "swift":  # One layer of its decoder is there only in taught models.
        settings = settings.model_copy(update={"readout": 4})
    layers = {part for key in settings.build(0, 2).state_dict() for part in key.split(".")}
    assert layers >= set(settings.decoder_layers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "other"}, "`network=` must be one of swift, randla, randla-compact, nfe"),
        ({"recipe": "other"}, "`recipe=` must be one of default, aerial"),
        ({"pooling": "max"}, '`pooling=` needs `network="randla"`'),
        ({"network": "nfe", "sampling": "sparse"}, '`sampling=` needs `network="randla"`'),
    ],
)
def test_choices_that_no_network_offers_are_refused(yards, tmp_path, options, message):
    with pytest.raises(pw.UsageError, match=message):
        pw.train_segment(yards, tmp_path / "m", **options)
