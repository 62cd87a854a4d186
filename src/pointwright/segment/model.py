"""The trained segmentation model that `pointwright.load_model` returns."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.geometry.voxels import voxelise
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import Classes
from pointwright.segment.inference import Labeller, Predictor
from pointwright.segment.inputs import count_columns
from pointwright.segment.label_options import parse_label_options
from pointwright.segment.labelling import label_scan, score_scan
from pointwright.segment.metrics import Scores
from pointwright.segment.scan_check import log_notice
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.tiling import TILE_VOXELS


class SegmentModel:
    """A network with everything that it needs to label a cloud.

    Attributes:
        spec: the network's settings, the classes, the input fields and the voxel size.
        predictor: the function that runs the network, on arrays, in PyTorch or in ONNX Runtime.
    """

    def __init__(self, spec: SegmentSpec, predictor: Predictor) -> None:
        self.spec = spec
        self.predictor = predictor

    def __repr__(self) -> str:
        spec = self.spec
        return (
            f"SegmentModel(network={spec.network.network!r}, voxel={spec.voxel:g}, "
            f"inputs={[item.name for item in spec.inputs]}, classes={spec.classes!r})"
        )

    @property
    def classes(self) -> Classes:
        """The names and ids of the classes."""
        return self.spec.classes

    @guard_kernels
    def segment(
        self,
        cloud: PointCloud,
        *,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
        relabel_all: bool = False,
        keep: int | Iterable[int] | None = None,
        vegetation_heights: Sequence[float] | None = None,
        extra_fields: bool = True,
        tile_voxels: int = TILE_VOXELS,
    ) -> PointCloud:
        """Return a copy of the cloud with a label and a confidence for each row.

        Args:
            cloud: the scan, which is not changed.
            units: the unit of a scan without a CRS: m (the default), cm, mm, ft or us-ft.
            up: the axis that points up: z (the default), y, x, -z, -y or -x.
            crs: the scan's true CRS if its own is wrong, or "none" to use no CRS.
            relabel_all: also label LAS points that are withheld, of a class unknown to the model,
                or of one in which it trusts a supplier, as `aerial` does for noise and water.
            keep: the ids of the cloud's classes whose points are left as they are.
            vegetation_heights: two heights above the ground in metres, at which vegetation is split
                into the ids 3, 4 and 5.
            extra_fields: add `confidence`, `original_label` and `previous_label`.
            tile_voxels: a scan with more voxels than this is cut into overlapping tiles.

        Raises:
            DataError: if the scan lacks a field that the model needs, or if its units or its up
                axis are clearly not as given.
        """
        scan = _wrap_cloud(cloud, for_files="segment_files")
        labeller = Labeller(self.spec, self.predictor, tile_voxels)
        options = parse_label_options(
            relabel_all=relabel_all,
            keep=keep,
            vegetation_heights=vegetation_heights,
            extra_fields=extra_fields,
        )
        result = label_scan(scan, labeller, Coordinates(units, up, crs), options)
        log_notice(result.check)
        return result.scan.summary.copy()

    @guard_kernels
    def score(
        self,
        cloud: PointCloud,
        *,
        units: str | None = None,
        up: str | None = None,
        crs: str | None = None,
        classes: Classes | None = None,
    ) -> Scores:
        """Return the scores of the model's labels against the cloud's own.

        Withheld points, noise and points of no class of the model are not scored. `classes` gives
        the ids that the cloud uses for the model's classes, if they differ. The other arguments
        are as for `segment`.
        """
        scan = _wrap_cloud(cloud, for_files="evaluate_segment")
        labeller = Labeller(self.spec, self.predictor)
        scores, check = score_scan(scan, labeller, Coordinates(units, up, crs), classes)
        log_notice(check)
        return scores


def fingerprint_model(model: SegmentModel) -> str:
    """Return a hash of the spec and of the network's output for a fixed cloud.

    It tells models apart without access to their weights, which an ONNX session does not give.
    """
    spec, rng = model.spec, np.random.default_rng(0)
    xyz = rng.uniform(0, 12 * spec.voxel, (512, 3))
    features = rng.random((len(xyz), count_columns(spec.inputs)), np.float32)
    voxels, _ = voxelise(xyz, features, np.full(3, spec.voxel))
    output = model.predictor(spec.graph(voxels, rng))
    return hashlib.sha256(spec.model_dump_json().encode() + output.tobytes()).hexdigest()


def _wrap_cloud(cloud: object, for_files: str) -> ChunkedCloud:
    """Return the cloud as one chunk. For anything else, raise an error that names `for_files`."""
    if not isinstance(cloud, PointCloud):
        raise UsageError(
            f"a model takes a PointCloud, not {type(cloud).__name__}: get one from "
            f"pointwright.read(path) or pointwright.PointCloud(xyz), or use pointwright.{for_files}"
        )
    return ChunkedCloud(cloud)
