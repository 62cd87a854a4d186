"""Each page's examples run in order, in a folder of their own."""

import shutil
from contextlib import chdir
from itertools import dropwhile
from pathlib import Path

import pytest

import pointwright as pw
from tests.manual.inputs import RESULTS, SPEED, write_inputs
from tests.manual.pages import GUIDES, blocks

# These install, test or time the project. Any other program must be marked as not run.
SET_UP = ("pip", "make", "python", ".venv/bin/python")
LEAST_TRAINING = {"minutes": 0.001, "epochs": None, "batch": 2}
LEAST_PRUNING = {
    "learn.pruning.run._TIMING_SECONDS": 0,
    "complete.training.distillation._FEW_VIEWS": 1,
    "complete.training.distillation._GENERATED_SHAPES": 2,
    "learn.pruning.shrink._NORM_BATCHES": 1,
    "learn.pruning.shrink._RANKING_BATCHES": 2,
}
SHORTENED = {
    "train_segment": LEAST_TRAINING,
    "train_complete": LEAST_TRAINING,
    "prune": {"minutes": 0.001, "epochs": None},
    "simulate_face": {"supports": 5, "stepped": False, "points": 9000},
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with chdir(folder):
        write_inputs()
    return folder


@pytest.fixture(autouse=True)
def _cut_short(monkeypatch):
    def shorten(name, limits):
        function = getattr(pw, name)

        def shortened(*args, **given):
            faster = {"speed": SPEED} if given.get("bag") else {}
            longer = {"supports": 8} if given.get("situations") else {}
            return function(*args, **given | limits | faster | longer)

        monkeypatch.setattr(pw, name, shortened)

    for name, limits in SHORTENED.items():
        shorten(name, limits)
    for constant, value in LEAST_PRUNING.items():
        monkeypatch.setattr(f"pointwright.{constant}", value)


def remove_results_of(page):
    """Remove each ready-made result that the page writes before it reads it."""
    code = "".join(block.code for block in blocks(page) if not block.reason)
    for name in RESULTS:
        if name in code and code.partition(name)[0].endswith(("--out ", ', "')):
            Path(name).unlink()


def run_line(run, words):
    program, *arguments = dropwhile(lambda word: "=" in word, words)
    if program in SET_UP:
        return
    assert program == "pointwright"
    code, _, stderr = run(*arguments)
    assert code in ((0, 3) if arguments[0] == "measure" else (0,)), f"{' '.join(words)}\n{stderr}"
    if "--out" in arguments:
        assert Path(arguments[arguments.index("--out") + 1]).exists()


@pytest.mark.parametrize(
    "page", [page for page in GUIDES if blocks(page)], ids=lambda page: page.stem
)
def test_the_examples_run_as_they_are_written(page, inputs, run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    remove_results_of(page)
    names = {}
    for block in blocks(page):
        if block.title:
            Path(block.title).write_text(block.code, "utf-8")
        elif block.language == "python" and not block.reason:
            exec(compile(block.code, page.name, "exec"), names)
        elif not block.reason:
            for words in block.lines:
                run_line(run, words)
