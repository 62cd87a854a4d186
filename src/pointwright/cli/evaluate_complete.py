from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.options import (
    Crs,
    Device,
    Json,
    Model,
    Overwrite,
    Units,
    Up,
    argument,
    flag,
    option,
)
from pointwright.cli.output import print_json, print_table
from pointwright.cli.remarks import print_remarks

if TYPE_CHECKING:
    from pointwright.api.evaluate_complete import CompletionEvaluation
    from pointwright.complete.evaluation.trial import Trial
    from pointwright.complete.metrics import ShapeScores

_SCORES = ("CD-L1", "CD-L1 mm", "CD-L2", "F-score")


def complete(
    data: Annotated[Path, argument("DATA", "A folder with partial and complete, or meshes.")],
    model: Model,
    sheet: Annotated[Path | None, option("FILE.png", "Draw the shapes in this file.")] = None,
    icp: Annotated[bool, flag("--icp", "Align each completion to its true shape.")] = False,
    grasp: Annotated[bool, flag("--grasp", "Try grasps, with and without completion.")] = False,
    stress: Annotated[bool, flag("--stress", "Add ghosts, occluders and sparsity.")] = False,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright evaluate complete pairs/ --model objects --sheet shapes.png

    Scores completed shapes against the true ones, beside the input's own scores.
    """
    done = pw.evaluate_complete(
        data,
        model,
        icp=icp,
        grasp=grasp,
        stress=stress,
        sheet=sheet,
        units=units,
        up=up,
        crs=crs,
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        print_json(done.as_dict())
    else:
        print_table(
            [("View", *_SCORES, "Input CD-L1", "Input F", "Predicted", "")]
            + [_view(name, trial) for name, trial in done.views.items()]
        )
        print()
        _print_summary(done)
    raise typer.Exit(1 if done.failed else 0)


def _figures(scores: "ShapeScores") -> list[str]:
    return [
        f"{scores.cd_l1:.1f}",
        f"{scores.cd_l1_mm:.2f}",
        f"{scores.cd_l2:.3f}",
        f"{scores.f_score:.3f}",
    ]


def _view(name: str, trial: "Trial") -> tuple[str, ...]:
    cd_l1, _, _, f_score = _figures(trial.untouched)
    predicted = "-" if trial.predicted_cd_l1 is None else f"{trial.predicted_cd_l1:.1f}"
    mark = "" if trial.reliable else "unreliable"
    return name, *_figures(trial.completed), cd_l1, f_score, predicted, mark


def _print_summary(done: "CompletionEvaluation") -> None:
    pooled = done.scores
    rows = [
        (f"Mean of {len(done.views)}", *_SCORES, "Change" if pooled.stress else ""),
        ("Input alone", *_figures(pooled.untouched), ""),
        ("Completed", *_figures(pooled.completed), ""),
    ]
    for name, scores in (pooled.stress or {}).items():
        change = scores.cd_l1 / pooled.completed.cd_l1 - 1
        rows.append((f"  {name}", *_figures(scores), f"{change:+.1%}"))
    print_table(rows)
    print("\nCD-L1 is in thousandths of the true diagonal, and CD-L2 of its square.")
    if done.error_rank_correlation is not None:
        print(f"Predicted against true error: rank correlation {done.error_rank_correlation:.2f}")
    if icp := pooled.icp:
        print(
            f"ICP, median: error {icp.error_mm:.2f} mm, deviation {icp.deviation_mm:.3f} mm, "
            f"RMS {icp.rms_mm:.2f} mm, shift {icp.shift_mm:.2f} mm"
        )
    if held := pooled.grasps:
        print(f"Grasps that hold, of 10: {held.after:.1f}; without completion {held.before:.1f}")
    print_remarks("Not scored", {}, done.metres_assumed)
    print(f"Wrote {done.sheet}" if done.sheet else "Add --sheet FILE.png to see the shapes.")
