import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import pointwright as pw


class KnownFace(NamedTuple):
    folder: Path
    cloud: pw.PointCloud
    truth: list[dict]

    @property
    def sheet(self):
        return self.folder / "support.yaml"

    def true(self, *columns):
        return np.array([[float(row[name]) for name in columns] for row in self.truth])

    @property
    def places(self):
        """Each point's place along the face, in support numbers."""
        heads = self.true("x", "y", "z")
        along = (heads[-1] - heads[0]) / (len(heads) - 1)
        return 1 + (self.cloud.xyz - heads[0]) @ along / (along @ along)

    def only(self, kept):
        return pw.PointCloud(self.cloud.xyz[kept], {"label": self.cloud.labels[kept]})

    def measure(self, cloud=None, out=None, **options):
        scan = self.cloud if cloud is None else cloud
        return pw.measure(scan, self.sheet, out, use_labels=True, **options)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Makes a small face. Options that are not given are those of a plain, well-scanned one."""
    pytest.importorskip("embreex")

    def simulate(**options):
        plain = {"seed": 7, "legs": 2, "size": "20/40", "mount": "tilted", "beams": "os0-32"}
        plain |= {"supports": 5, "faults": [], "stepped": False, "detail": 0.3, "points": 6000}
        folder = tmp_path_factory.mktemp("face")
        pw.simulate_face(folder, **(plain | {"noise": 0.015} | options))
        with (folder / "truth.csv").open() as stream:
            return KnownFace(folder, pw.read(folder / "face.laz"), list(csv.DictReader(stream)))

    return simulate


@pytest.fixture(scope="session")
def sound(simulated):
    return simulated()


@pytest.fixture(scope="session")
def faulty(simulated):
    faults = ["straightness", "spacing", "pitch", "lean"]
    return simulated(supports=13, faults=faults, stepped=True, dip=14, cross_dip=-8)
