"""What a task supplies, so that loading, training, pruning and exporting are each written once.

A task is a kind of model: `segment` labels points and `complete` completes shapes. Each has an
instance of `Task` in the `task.py` of its package, and `pointwright.tasks` has the table of them.
This module imports neither PyTorch nor pydantic.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

from pointwright.errors import FileError, PointwrightError
from pointwright.extras import explain_install, is_installed, require_extra
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import Weights, serialise_model

if TYPE_CHECKING:
    from torch import nn

    from pointwright.io.options import ReadOptions
    from pointwright.learn.comparison import ExportSample
    from pointwright.learn.loop import TrainingTask
    from pointwright.learn.onnx.signature import GraphFunction, GraphSignature
    from pointwright.learn.pruning.shrink import Distillation
    from pointwright.learn.widths import PrunableSettings


class ModelSpec(Protocol):
    """All that a model is, apart from its weights. Each task has a pydantic model of this form."""

    @property
    def task(self) -> str: ...

    @property
    def network(self) -> "PrunableSettings": ...

    @property
    def training(self) -> dict[str, Any]:
        """The record of how the model was trained."""

    def model_dump(self, *, mode: str = ...) -> dict[str, Any]: ...

    def model_dump_json(self) -> str: ...

    def model_copy(self, *, update: Mapping[str, Any]) -> Self: ...


class Model(Protocol):
    """A loaded model of any task, as `pointwright.load_model` returns it."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def predictor(self) -> Callable[..., Any]:
        """Runs the network on arrays, by itself, in PyTorch or in ONNX Runtime."""


SpecT = TypeVar("SpecT", bound=ModelSpec)
ModelT = TypeVar("ModelT", bound=Model)
TrainingT = TypeVar("TrainingT", bound="TrainingTask", covariant=True)
OptionsT = TypeVar("OptionsT", contravariant=True)


class SpecSummary(NamedTuple):
    """The parts of `ModelInfo` that depend on the task."""

    inputs: list[dict[str, Any]]
    classes: dict[str, tuple[int, ...]]
    voxel: float | None


@dataclass(frozen=True, kw_only=True)
class DataRequest:
    """The data that a user gives to train, prune or export a model, and the options about it."""

    data: StrPath
    reading: "ReadOptions"
    val: StrPath | None = None
    test: StrPath | None = None
    classes: StrPath | None = None
    cache: StrPath | None = None
    model_folder: Path = Path()
    """The folder of the new model. The cache goes there, unless `cache` is given."""


@dataclass(frozen=True, kw_only=True)
class DataReport:
    """What became of the files of a dataset. `SegmentTrainingResult` explains each attribute."""

    failed: dict[Path, str]
    left_out: dict[Path, str] = field(default_factory=dict)
    unlabelled: list[Path] = field(default_factory=list)
    unused_points: dict[str, int] = field(default_factory=dict)
    metres_assumed: list[Path] = field(default_factory=list)
    predicted: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    labelled_points: dict[str, int] = field(default_factory=dict)
    kept_classes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class TrainingPlan(Generic[SpecT, TrainingT]):
    """A prepared dataset with the model to train on it."""

    spec: SpecT
    training_task: TrainingT
    identity: dict[str, Any]
    """The data and settings that a resumed run must share with the interrupted one."""
    record: dict[str, Any]
    """Entries for the record of training in the model's file, which must hold no path."""
    report: DataReport
    network: "nn.Module | None" = None
    """The network to train, if the dataset has made it."""


class Dataset(Protocol[SpecT, OptionsT, TrainingT]):
    """The files of a `DataRequest`. They are found at once, and read when a plan is made."""

    @property
    def files(self) -> Sequence[StrPath]:
        """Every input, so that no output overwrites one."""

    def plan_training(
        self, options: OptionsT, base: "ModelSource[SpecT] | None", interrupted: Mapping[str, Any]
    ) -> TrainingPlan[SpecT, TrainingT]:
        """Prepare the data, and choose a new model or adapt `base`.

        `interrupted` is the identity of the run that is resumed, and otherwise empty.
        """

    def plan_distillation(
        self, spec: SpecT, teacher: "nn.Module"
    ) -> "TrainingPlan[SpecT, Distillation]":
        """Prepare the data to fine-tune a pruned copy of the network `teacher`."""


class Task(Protocol[SpecT, ModelT]):
    """Everything that differs between the kinds of model. Methods import PyTorch if they must."""

    purpose: str
    """Ends the sentence "This is a model that ..."."""
    score_name: str
    """The score by which a pruned or exported model is compared with the original."""

    def migrate_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Return a stored spec, or the identity of a stored run, in the newest format."""

    def parse_spec(self, metadata: Mapping[str, Any]) -> SpecT:
        """Return the spec in a file's metadata. Raises `ValueError` if it is not valid."""

    def summarise_spec(self, spec: SpecT) -> SpecSummary: ...

    def build_network(self, spec: SpecT) -> "nn.Module":
        """Return the network with random weights."""

    def wrap_network(self, spec: SpecT, network: "nn.Module", device: str) -> ModelT:
        """Return a model that PyTorch runs on the device."""

    def wrap_weights(self, source: "ModelSource[SpecT]", device: str) -> ModelT:
        """Return a model that runs on the CPU without PyTorch, if its network `runs_on_arrays`.

        `device` is the name that stood for the CPU. Raises `ValueError` if the weights do not fit.
        """

    def wrap_graph(self, spec: SpecT, run: "GraphFunction") -> ModelT:
        """Return a model whose network is an ONNX graph."""

    def find_dataset(self, request: DataRequest, spec: SpecT) -> Dataset[SpecT, Any, Any]:
        """Find the data on which to prune a model. Options that do not apply are refused."""

    def adapt_weights(self, base: "ModelSource[SpecT]", spec: SpecT, random: Weights) -> Weights:
        """Return the weights that fine-tuning starts from. `random` are those of a new network."""

    def choose_speedup(self, spec: SpecT, keep: float) -> float:
        """Return the speedup that pruning aims at by default."""

    def build_signature(self, spec: SpecT) -> "GraphSignature":
        """Return the inputs and outputs of the network's ONNX graph."""

    def make_example(self, spec: SpecT) -> Sequence[Any]:
        """Return made-up arguments of a usual size for the model's predictor."""

    def read_export_sample(
        self, request: DataRequest, spec: SpecT, calibrating: bool
    ) -> "ExportSample[ModelT, Any]":
        """Read the data on which an exported model is calibrated and scored."""

    def is_much_worse(self, before: float, after: float) -> bool:
        """Return whether the score has suffered more than is usual for a lower precision."""


@dataclass(frozen=True)
class ModelSource(Generic[SpecT]):
    """The spec and weights that a model is built from, or that training starts from."""

    task: Task[SpecT, Any]
    spec: SpecT
    weights: Weights
    path: Path | None
    """The model's file, or None for a model that was given already loaded."""

    @property
    def name(self) -> str:
        """The file's name without its folder, for messages and for a new model's record."""
        return "a loaded model" if self.path is None else self.path.name

    def count_weights(self) -> int:
        return sum(array.size for array in self.weights.values())

    def count_bytes(self) -> int:
        """Return the size of the model's file, or of the file that it would make."""
        if self.path is not None:
            return self.path.stat().st_size
        return len(serialise_model(self.weights, self.spec.model_dump()))

    def compute_digest(self) -> str:
        """Return a SHA-256 hash that tells this model from any other."""
        if self.path is not None:
            return hashlib.sha256(self.path.read_bytes()).hexdigest()
        weights = b"".join(array.tobytes() for array in self.weights.values())
        return hashlib.sha256(self.spec.model_dump_json().encode() + weights).hexdigest()

    def build_network(self) -> "nn.Module":
        """Return a new network on the CPU with these weights."""
        require_extra("torch")
        from pointwright.learn.devices import keep_random_state, load_weights

        try:
            with keep_random_state():  # Each layer draws random weights before it gets its own.
                return load_weights(self.task.build_network(self.spec), self.weights)
        except RuntimeError as error:
            raise self._make_misfit_error() from error

    def build_model(self, device: str) -> Model:
        """Return the model on a device. PyTorch is imported only where it is needed."""
        from pointwright.learn.array_predictor import means_cpu

        if self.spec.network.runs_on_arrays and means_cpu(device):
            try:
                return cast(Model, self.task.wrap_weights(self, device))
            except ValueError as error:
                raise self._make_misfit_error() from error
        if not is_installed("torch"):
            raise PointwrightError(
                f"without the extra `torch`, only swift and anchor run, and only on the CPU; for "
                f"{self.name}, make an ONNX file on another machine by `pointwright export`, "
                f"or {explain_install('torch')}"
            )
        return cast(Model, self.task.wrap_network(self.spec, self.build_network(), device))

    def _make_misfit_error(self) -> FileError:
        return FileError(f"{self.path or self.name} is damaged: its weights do not fit its network")
