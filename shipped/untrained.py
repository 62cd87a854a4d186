"""A model with random weights, from which a run can start with settings that no option offers."""

from pathlib import Path

from pointwright.learn.devices import get_weights
from pointwright.learn.model_file import write_model
from pointwright.learn.run import build_starting_network
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.task import SegmentTask


def write_untrained(spec: SegmentSpec, path: Path) -> None:
    """Write a model of this spec with random weights."""
    network = build_starting_network(SegmentTask(), spec, seed=0)
    write_model(path, get_weights(network), spec.model_dump())
