"""A model with random weights, from which a run can start with settings that no option offers."""

from pathlib import Path

from pointwright.complete.spec import CompleteSpec
from pointwright.learn.devices import get_weights
from pointwright.learn.model_file import write_model
from pointwright.learn.run import build_starting_network
from pointwright.segment.spec import SegmentSpec
from pointwright.tasks import get_task


def write_untrained(spec: SegmentSpec | CompleteSpec, path: Path) -> None:
    """Write a model of this spec with random weights."""
    network = build_starting_network(get_task(spec.task), spec, seed=0)
    write_model(path, get_weights(network), spec.model_dump())
