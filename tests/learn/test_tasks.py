"""Opening models through the table of tasks, and resuming their runs."""

import subprocess
import sys
import typing
from dataclasses import asdict

import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright import tasks
from pointwright.learn.checkpoint import RunState
from pointwright.learn.model_file import list_shipped_models, read_model, write_model
from pointwright.learn.schedule import History, Optimisation


def test_the_overloads_of_load_model_give_each_shipped_model_its_own_class():
    promised = {}
    for overload in typing.get_overloads(pw.load_model.__wrapped__):
        if typing.get_origin(names := overload.__annotations__["model"]) is typing.Literal:
            promised |= dict.fromkeys(typing.get_args(names), overload.__annotations__["return"])
    assert promised == {name: type(pw.load_model(name)).__name__ for name in list_shipped_models()}


def test_describing_a_model_that_labels_imports_neither_completion_nor_torch():
    script = (
        "import sys, typing, pointwright as pw;"
        "typing.get_type_hints(pw.load_model); pw.info('aerial');"
        "print([name for name in ('pointwright.complete', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


OPENERS = [
    lambda model, task: tasks.open_model(model, "auto", task),
    tasks.read_model_source,
    tasks.read_model_spec,
]


@pytest.mark.parametrize("opener", OPENERS)
def test_a_model_of_the_other_task_gets_one_message_however_it_is_opened(opener):
    wanted = "is a model that completes shapes; here one that labels points is needed"
    for model in ("objects", pw.load_model("objects")):
        with pytest.raises(pw.UsageError, match=wanted):
            opener(model, "segment")


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("change", [{"task": "detect"}, {"task": []}, {"inputs": 7}, {"voxel": 0}])
def test_metadata_that_no_task_accepts_gets_one_message(opener, change, tmp_path):
    weights, metadata = read_model(list_shipped_models()["aerial"])
    write_model(tmp_path / "m", weights, metadata | change)
    with pytest.raises(pw.FileError, match="not a model that this release can run"):
        opener(tmp_path / "m", None)


def test_fine_tuning_keeps_the_output_weights_of_classes_by_name():
    base = tasks.read_model_source("aerial")
    names = ("new", base.spec.classes.names[2])
    classes = base.spec.classes.model_copy(update={"names": names, "ids": ((1,), (2,))})
    spec = base.spec.model_copy(update={"classes": classes})
    random = {key: np.full_like(array[:2], 9) for key, array in base.weights.items() if array.ndim}
    bias = base.task.adapt_weights(base, spec, random)["classifier.bias"]
    assert bias.tolist() == [9, base.weights["classifier.bias"][2]]


@pytest.mark.parametrize(("run", "samples"), [({}, 4096), ({"points": 512}, 8)])
def test_the_voxels_of_an_older_checkpoint_become_samples(run, samples, tmp_path):
    state = RunState(torch.nn.Linear(2, 2), Optimisation("adamw", 0.1), run)
    state.save(path := tmp_path / "checkpoint")
    arrays, metadata = read_model(path)
    history = asdict(History(steps=3)) | {"voxels": 4096}
    del history["samples"]
    write_model(path, arrays, metadata | {"history": history})
    state.restore(path)
    assert state.history == History(steps=3, samples=samples)


@pytest.mark.parametrize("share", [1, 0.3, 1 / 7, 1 / 123_456.7])
def test_the_moving_average_is_exactly_a_linear_interpolation(share):
    state = RunState(torch.nn.Linear(16, 16), Optimisation("adamw", 0.1), {})
    with torch.no_grad():
        state.average.weight.zero_()
        expected = state.average.weight.lerp(state.live.weight, share)
    state.update_average(share)
    assert torch.equal(state.average.weight, expected)
