import pickle
from dataclasses import fields, replace

import pytest

import pointwright as pw
from pointwright.io.options import ReadOptions

EVERY_OPTION = {
    "label_field": "Kind",
    "columns": "Y,X,Z,Kind",
    "units": "mm",
    "up": "y",
    "crs": "none",
    "topic": "/points",
    "poses": "tf",
    "frame": "map",
}


@pytest.mark.parametrize("wrong", [{"columns": "x,y"}, {"units": "yard"}, {"up": "w"}])
def test_a_wrong_option_is_refused_by_its_keyword_before_any_file_is_read(wrong):
    with pytest.raises(pw.UsageError, match=f"`{next(iter(wrong))}="):
        ReadOptions(**wrong)


def test_options_still_read_after_the_journey_to_a_worker(tmp_path):
    (tmp_path / "a.txt").write_text("1 2 3 4\n")
    options = pickle.loads(pickle.dumps(ReadOptions(**EVERY_OPTION)))
    cloud = options.read(tmp_path / "a.txt")
    assert (cloud.xyz.tolist(), cloud.labels.tolist()) == ([[2, 1, 3]], [4])
    assert replace(options, units="cm").coordinates.metres_per_unit(cloud).tolist() == [0.01] * 3


def test_each_option_changes_the_fingerprint():
    assert set(EVERY_OPTION) == {option.name for option in fields(ReadOptions) if option.init}
    changed = [ReadOptions(**{name: value}) for name, value in EVERY_OPTION.items()]
    assert len({options.fingerprint() for options in [ReadOptions(), *changed]}) == len(changed) + 1


def test_a_checkpoint_takes_a_stated_default_for_the_default():
    assert ReadOptions(units="m", up="z").as_identity() == ReadOptions().as_identity()
    assert ReadOptions(units="ft").as_identity() != ReadOptions().as_identity()


@pytest.mark.parametrize("name", ["topic", "poses", "frame"])
def test_an_option_for_recordings_is_refused_without_one(name):
    ReadOptions(units="mm").refuse_recording_options()
    with pytest.raises(pw.UsageError, match=f"`{name}=` is for recordings"):
        ReadOptions(**{name: "a"}).refuse_recording_options()
