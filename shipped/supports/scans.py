"""Training scans, spread more widely than `simulate face` spreads them by default."""

from pathlib import Path

import numpy as np

import pointwright as pw
from pointwright.geometry.voxels import voxelise
from pointwright.supports.simulation.face import draw_face
from pointwright.supports.simulation.options import FaceOptions
from pointwright.supports.simulation.scanner import SimulatedScanner

LAYOUTS = {
    "os0-32": 0.3,
    "os1-32": 0.35,
    "os1-32-gradient": 0.15,
    "os0-64": 0.07,
    "os1-64": 0.07,
    "vlp-16": 0.06,
}
FRAMES = 2


def write_scans(folder: Path, seed: int) -> None:
    """Write one whole scan of a face and some single sweeps, each by a different sensor."""
    rng = np.random.default_rng(seed)
    face = draw_face(FaceOptions(supports=int(rng.integers(6, 15))), rng)

    def draw_scanner() -> SimulatedScanner:
        options = FaceOptions(
            beams=str(rng.choice(list(LAYOUTS), p=list(LAYOUTS.values()))),
            noise=rng.triangular(0, 0.02, 0.036),
            points=int(np.exp(rng.uniform(np.log(3000), np.log(32_000)))),
        )
        return SimulatedScanner(face, options, rng)

    scan = draw_scanner().scan_face(rng)
    xyz, rows = scan.xyz - scan.xyz[0].round(), np.arange(len(scan))
    if rng.random() < 0.35:  # Mapping software often keeps one point a cell.
        size = np.full(3, rng.uniform(0.015, 0.05))
        cells = voxelise(xyz, np.empty((len(xyz), 0), np.float32), size)[1]
        rows = np.unique(cells, return_index=True)[1]
    _write(xyz[rows], scan.fields["label"][rows], folder / f"{seed}-face.ply")
    for number in range(FRAMES):
        frame, _ = draw_scanner().scan_frame(rng)
        _write(frame.xyz, frame.fields["label"], folder / f"{seed}-frame-{number}.ply")


def _write(xyz: np.ndarray, labels: np.ndarray, path: Path) -> None:
    pw.write(pw.PointCloud(xyz.astype(np.float32), {"label": labels}), path)
