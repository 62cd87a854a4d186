"""The user's data for an export: one part to calibrate on, and another to score on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pointwright.errors import DataError

Item = TypeVar("Item")


class Trial(NamedTuple):
    """Two models on the same data."""

    scores: Sequence[float | None]
    labels_alike: float | None = None
    shapes_apart: float | None = None


class Sample(ABC, Generic[Item]):
    """Groups of items go to the two parts by turns. Without calibration, all are scored."""

    def __init__(
        self,
        data: Path,
        groups: Sequence[Sequence[Item]],
        calibrating: bool,
        failed: dict[Path, str],
    ) -> None:
        self.failed = failed
        if not groups:
            raise DataError(f"nothing in {data} could be read")
        self.calibration = list(chain(*groups[::2])) if calibrating else []
        self.trial = list(chain(*(groups[1::2] if calibrating else groups)))

    @abstractmethod
    def describe(self, items: Sequence[Item]) -> str:
        """How much data this is."""

    @abstractmethod
    def predict(self, model: Any, item: Item) -> np.ndarray:
        """What the model makes of it, by the steps that it takes in earnest."""

    @abstractmethod
    def score(self, models: Sequence[Any]) -> Trial:
        """Try a model before and after."""

    def network_input(self, model: Any) -> Sequence[Any]:
        """The arguments of the model's first call of its network."""
        calls, watched = [], copy(model)

        def watch(*arguments: Any) -> Any:
            calls.append(arguments)
            del calls[1:]
            return model.predictor(*arguments)

        watched.predictor = watch
        self.predict(watched, self.trial[0])
        return calls[0]


def spread(files: Sequence[Path], most: int) -> list[Path]:
    """Up to `most`, evenly from first to last."""
    return [
        files[n] for n in np.linspace(0, len(files) - 1, min(len(files), most)).round().astype(int)
    ]
