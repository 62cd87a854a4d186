"""A picture of how a run went."""

from pathlib import Path

from pointwright.learn.history import History
from pointwright.report.figure import drawing
from pointwright.report.palette import BLUE, GREEN, RED


def draw_curves(history: History, score_name: str, path: Path) -> None:
    """The training loss beside the validation score, with the kept weights marked."""
    epochs, best = [done.epoch for done in history.rounds], history.best
    with drawing(path, (9, 3.4), dpi=110) as figure:
        loss, score = figure.subplots(1, 2, sharex=True)
        loss.plot(epochs, [done.loss for done in history.rounds], "o-", color=BLUE, markersize=4)
        score.plot(epochs, [done.score for done in history.rounds], "o-", color=GREEN, markersize=4)
        score.plot(best.epoch, best.score, "*", color=RED, ms=14, label=f"kept: {best.score:.1f}")
        score.legend(frameon=False)
        for axes, title in ((loss, "Training loss"), (score, f"Validation {score_name}")):
            axes.set(title=title, xlabel="Epoch", xlim=(0, None))
            axes.grid(alpha=0.3)
