"""Scoring a model that completes shapes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.api.each import each_scan
from pointwright.api.models import complete_model
from pointwright.api.unused_options import refuse_unused
from pointwright.complete.clouds import refuse_huge_object
from pointwright.complete.evaluation.cases import Case, MeshList, scanned_cases
from pointwright.complete.evaluation.trial import Trial, error_rank_correlation, run_trial
from pointwright.complete.model import CompleteModel
from pointwright.complete.pairs import find_examples, holds_pairs, read_pair, split_of
from pointwright.errors import DataError, UsageError
from pointwright.extras import require
from pointwright.io import read
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import StrPath, check_place
from pointwright.io.units import Coordinates, metres_in
from pointwright.runtime.guards import guard_kernels

_MOST_PICTURES = 48


@dataclass(frozen=True)
class CompletionEvaluation:
    scores: Trial  # Of all the views together.
    error_rank_correlation: float | None
    views: dict[str, Trial]
    sheet: Path | None
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str]  # The files that are no scans, with the reason.
    metres_assumed: list[Path]  # The files whose unit neither a CRS nor `units` gave.

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with the pooled scores at the top."""
        return {
            **_flat(self.scores),
            "error_rank_correlation": self.error_rank_correlation,
            "views": [{"name": name, **_flat(trial)} for name, trial in self.views.items()],
            "sheet": self.sheet,
            "failed": self.failed,
            "left_out": self.left_out,
            "metres_assumed": self.metres_assumed,
        }


@guard_kernels
def evaluate_complete(
    data: StrPath,
    model: StrPath | CompleteModel,
    *,
    icp: bool = False,
    grasp: bool = False,
    stress: bool = False,
    sheet: StrPath | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> CompletionEvaluation:
    """Score a model on pairs, on the PCN benchmark's test set or on simulated views of meshes.

    Args:
        icp: also align each completion to its true shape.
        grasp: also try grasps that are planned with and without completion. Pairs then need
            a `meshes.json`.
        stress: also score each view with ghosts, occluded, thinned, turned and moved.
        sheet: a PNG file for pictures of up to 48 of the views.
        units: of the data: m (the default), cm, mm, ft or us-ft.
        up: the axis of the data that points up: z (the default), y, x, -z, -y or -x.
        crs: the true CRS of pairs whose own is wrong, or "none".
        overwrite: replace the sheet if it exists.
        device: as for `load_model`.
    """
    picture = None if sheet is None else _checked_sheet(Path(sheet), overwrite)
    coordinates, metres = Coordinates(units, up, crs), metres_in(units)
    folder = split_of(Path(data), "test")
    left_out: dict[Path, str] = {}
    shapes, lone = find_examples(folder, left_out)
    if not holds_pairs(folder):
        refuse_unused("is for pairs of scans; meshes take --units", crs=crs)
    if grasp:
        require("grasp")
    meshes = MeshList(folder) if grasp and holds_pairs(folder) else None
    loaded = complete_model(model, device)
    pictured = set(list(shapes)[:: -(-len(shapes) // _MOST_PICTURES)]) if picture else set()
    exhibits: list[tuple[Trial, Case, np.ndarray]] = []
    assumed: set[Path] = set()

    def cases(path: Path) -> list[Case]:
        if shapes[path] == path:
            name = path.relative_to(folder).as_posix() if folder.is_dir() else path.name
            views = scanned_cases(path, name, metres, up)
            return views if grasp else [case._replace(mesh=None) for case in views]
        name = path.relative_to(folder / "partial").with_suffix("").as_posix()
        seen, truth = read_pair(path, shapes[path], coordinates)
        return [Case(name, seen, truth, meshes.mesh(name, truth, metres, up) if meshes else None)]

    def score(path: Path) -> dict[str, Trial]:
        trials = {}
        views = cases(path)
        if units is None if shapes[path] == path else coordinates.assumes_metres(read(path)):
            refuse_huge_object(str(shapes[path]), views[0].truth)
            assumed.add(path)
        for view, case in enumerate(views):
            trials[case.name], xyz = run_trial(loaded, case, icp=icp, stress=stress)
            if path in pictured and view == 0:
                exhibits.append((trials[case.name], case, xyz))
        return trials

    done, _, failed = each_scan("Scoring", list(shapes), score)
    views = {name: trial for trials in done.values() for name, trial in trials.items()}
    if not views:
        raise DataError(f"nothing in {data} could be scored")
    if picture and exhibits:
        _draw(exhibits, f"{len(exhibits)} of {len(views)} views, best first", picture)
    trials = list(views.values())
    return CompletionEvaluation(
        scores=Trial.pooled(trials),
        error_rank_correlation=error_rank_correlation(trials),
        views=views,
        sheet=picture,
        failed={**lone, **failed},
        left_out=left_out,
        metres_assumed=sorted(assumed),
    )


def _checked_sheet(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() != ".png":
        raise UsageError(f"--sheet must name a .png file, not {path}")
    check_place(path)
    refuse_existing([path], overwrite)
    return path


def _draw(scored: list[tuple[Trial, Case, np.ndarray]], title: str, path: Path) -> None:
    from pointwright.report.shapes import Exhibit, draw_shapes  # Matplotlib is slow to load.

    exhibits = []
    for trial, case, xyz in sorted(scored, key=lambda one: one[0].completed.cd_l1):
        figures = f"CD-L1 {trial.completed.cd_l1:.1f}, F {trial.completed.f_score:.2f}"
        caption = f"{case.name[-40:]}: {figures}" + ", unreliable" * (not trial.reliable)
        exhibits.append(Exhibit(caption, case.seen.sensor, case.seen.xyz, xyz, case.truth))
    draw_shapes(exhibits, title, path)


def _flat(trial: Trial) -> dict[str, Any]:
    values = asdict(trial)
    return {**values.pop("completed"), **values}
