"""A picture of how a run went."""

from pathlib import Path

from matplotlib.figure import Figure

from pointwright.io.atomic import replacing
from pointwright.learn.history import History


def draw_curves(history: History, score_name: str, path: Path) -> None:
    """The training loss beside the validation score, with the kept weights marked."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    loss, score = figure.subplots(1, 2, sharex=True)
    epochs = [done.epoch for done in history.rounds]
    loss.plot(epochs, [done.loss for done in history.rounds], "o-", color="#0072b2", markersize=4)
    score.plot(epochs, [done.score for done in history.rounds], "o-", color="#009e73", markersize=4)
    best = history.best
    score.plot(best.epoch, best.score, "*", color="#d55e00", ms=14, label=f"kept: {best.score:.1f}")
    score.legend(frameon=False)
    for axes, title in ((loss, "Training loss"), (score, f"Validation {score_name}")):
        axes.set(title=title, xlabel="Epoch", xlim=(0, None))
        axes.grid(alpha=0.3)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
