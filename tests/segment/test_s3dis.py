import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.io import find_scans

IDS = {"ceiling_1": 0, "floor_1": 1, "wall_1": 2, "wall_2": 2, "stairs_1": 12}


def make_room(seed):
    """Each object's rows of x y z r g b."""
    rng = np.random.default_rng(seed)
    boxes = [(0, 0, 2.5, 3, 3, 0), (0, 0, 0, 3, 3, 0), (0, 0, 0, 0, 3, 2.5), (0, 0, 0, 3, 0, 2.5)]
    boxes += [(1, 1, 0.3, 0.8, 0.8, 0.8)]
    return {
        name: np.column_stack(
            [
                rng.random((600, 3)) * box[3:] + box[:3],
                rng.integers(40, size=(600, 3)) + 70 * (label % 9),
            ]
        ).round(3)
        for (name, label), box in zip(IDS.items(), boxes, strict=True)
    }


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    root = tmp_path_factory.mktemp("s3dis")
    for area in (1, 2, 5):
        room, objects = root / f"Area_{area}/office_1", make_room(area)
        (room / "Annotations").mkdir(parents=True)
        for name, rows in objects.items():
            np.savetxt(room / f"Annotations/{name}.txt", rows, "%.3f %.3f %.3f %d %d %d")
        np.savetxt(room / "office_1.txt", np.vstack(list(objects.values())), "%g")
        (room / "Annotations/Icon\r").touch()
        (room.parent / f"Area_{area}_alignmentAngle.txt").write_text("## Angles\noffice_1 90\n")
    with (root / "Area_5/office_1/Annotations/ceiling_1.txt").open("ab") as file:
        file.write(b"1 1 2.5 185\x10187 182\n1 2 2.5 103.0\x1000 0 0\n\x1a\x1a 2 0\n")
    return root


def test_a_room_is_one_scan_with_its_stray_bytes_mended(download):
    assert find_scans(download) == [download / f"Area_{area}/office_1" for area in (1, 2, 5)]
    room = pw.read(download / "Area_5/office_1")
    assert room.colour[600:602].tolist() == [[185, 187, 182], [103, 0, 0]]
    assert np.array_equal(room.xyz[:600], make_room(5)["ceiling_1"][:, :3])
    assert pw.info(download / "Area_5/office_1").labels == {0: 602, 1: 600, 2: 1200, 12: 600}


def test_the_download_trains_with_an_area_held_out_and_scores_it(run, download, tmp_path):
    model = tmp_path / "m.safetensors"
    options = ["--recipe", "indoor", "--epochs", 4, "--batch", 2, "--voxel", 0.15, "--json"]
    done = json.loads(
        run("train", "segment", download, "--test", "Area_5", "--out", model, *options).stdout
    )
    assert pw.info(model).training["scans"] == 2
    assert done["test"]["oa"] > 80
    assert done["test"]["classes"]["clutter"]["points"] == 600
    assert pw.evaluate_segment(download / "Area_5", model).scores.miou == done["test"]["miou"]
    assert run("segment", download, "--model", model, "--out", tmp_path / "out").code == 0
    assert len(pw.read(tmp_path / "out/Area_5/office_1.ply").confidence) == 3002


def test_rooms_with_the_label_in_blue_train_without_seeing_it(download, tmp_path):
    for area, name in ((1, "Area_1"), (2, "Area_50"), (5, "Area_5")):
        room = pw.read(download / f"Area_{area}/office_1")
        room.fields["blue"] = room.fields.pop("label")
        pw.write(room, tmp_path / f"rooms/{name}_office_1.ply")
    rooms, options = (
        tmp_path / "rooms",
        {"recipe": "indoor", "epochs": 1, "batch": 2, "voxel": 0.15},
    )
    done = pw.train_segment(rooms, tmp_path / "m", label_field="blue", test="Area_5", **options)
    described = pw.info(done.model)
    assert (described.inputs, described.training["scans"]) == ([], 2)
    found = pw.evaluate_segment(rooms, done.model, label_field="blue", only="area_5")
    assert found.scores.points == done.test["points"] == 3002
    with pytest.raises(pw.UsageError, match="Area_7"):
        pw.evaluate_segment(rooms, done.model, only="Area_7")
