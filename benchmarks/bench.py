"""What the sections share: the data, the models and the peer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pointwright as pw
from benchmarks.peer import Peer
from pointwright.io import find_scans

GRIDS = {"street": 0.06, "aerial": 0.25}
"""The peer's voxel size in metres for each data set."""


@dataclass
class Bench:
    data: Path
    scratch: Path
    peer: Peer
    street_model: Path | None
    scans: int
    minutes: float
    variants: Sequence[str]
    seed: int
    seeds: int = 3
    epochs: int | None = None
    voxel: float | None = None
    rows: Sequence[str] = ()
    runs: Sequence[str] = ()
    scale: int = 1
    sheet: Path = Path("build/sites.png")
    peer_batch_sizes: dict[str, int] = field(default_factory=dict)
    """The peer's fastest batch size for each data set, once the `scan` section has found it."""

    def list_scans(self, folder: str) -> list[Path]:
        """Return the scans in a folder of the data, such as `street/test`."""
        return find_scans(self.data / folder)

    def get_model(self, data_set: str) -> str:
        """Return the model's name or path. The street scans' model may be trained first."""
        if data_set == "aerial":
            return data_set
        if self.street_model is None:
            self.street_model = self.scratch / "street.safetensors"
            self.train_street(self.street_model, minutes=1, init="none")
        return str(self.street_model)

    def train_street(self, out: Path, **options: Any) -> Any:
        street = self.data / "street"
        return pw.train_segment(
            street / "train",
            out,
            classes=street / "classes.yaml",
            seed=self.seed,
            overwrite=True,
            **options,
        )
