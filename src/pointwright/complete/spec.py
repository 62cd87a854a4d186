"""The metadata of a completion model, and the settings of each network.

To add a network, write its module in `networks/`, subclass `CompleteNetworkSettings` here, and add
the subclass to `AnyCompleteSettings`. Training, pruning and export ask the settings for the rest.
This module imports torch only when a network is built.
"""

from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, Field, PositiveInt

from pointwright.errors import UsageError
from pointwright.learn.backends import Backend
from pointwright.learn.schedule import Optimisation
from pointwright.learn.widths import PrunableSettings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from pointwright.complete.networks.losses import TrainingBatch

COARSE_POINTS = 1024
POINTS_PER_COARSE = 16
POINTS = COARSE_POINTS * POINTS_PER_COARSE
"""The number of points in a completed object."""
EARLIER_FRAMES = 3
"""How many frames before the latest one a network can use."""

OptionalInput = Literal["intensity", "frames"]


class CompleteNetworkSettings(PrunableSettings, frozen=True):
    """The base of a completion network's settings.

    The network maps a batch of the `arrays` of a `NetworkInput` to a tuple of tensors, which are
    named by `outputs`.
    """

    network: str
    """The network's name. A subclass makes it a `Literal` with a default."""
    free_space: bool = False
    """Whether it reads the rays and the floor around an object, and copes with an unknown tilt."""

    optimisation: ClassVar[Optimisation]
    """The optimiser and its schedule for training."""
    fine_tune_rate: ClassVar[float]
    """The learning rate after pruning."""
    fine_tune_steps: ClassVar[int]
    """The number of steps after pruning, if the user gives no length."""
    decoder_layers: ClassVar[tuple[str, ...]]
    """The layers that an export in mixed precision converts to INT8."""
    outputs: ClassVar[tuple[str, ...]] = ("xyz",)
    """The leading fields of `ShapePrediction` that the network returns."""
    optional_inputs: ClassVar[tuple[OptionalInput, ...]] = ()
    """What the network can read beside positions."""
    input_points: ClassVar[int] = 512
    """The `points` of a new model."""
    omitted_if_empty: ClassVar[tuple[str, ...]] = ("channels", "free_space")

    @abstractmethod
    def build(self, backend: Backend = "pytorch") -> Any:
        """Return the network, which in PyTorch has weights from torch's current random state."""

    @abstractmethod
    def loss(self, network: Any, batch: "TrainingBatch", teacher: Any = None) -> "Tensor":
        """Return the training loss of a network from `build`.

        `teacher` is the same network before pruning. Its outputs are learnt beside the truth.
        """

    @classmethod
    def from_options(cls, pooling: str | None, without: Collection[str]) -> Self:
        """Return the settings of a new network, for the options of `train_complete`."""
        if pooling or without:
            raise UsageError('`pooling=` and `without=` need `network="anchor"`')
        return cls.model_validate({})


class AnchorSettings(CompleteNetworkSettings, frozen=True):
    """The parts and layer widths of `anchor`."""

    network: Literal["anchor"] = "anchor"
    pooling: Literal["attention", "max"] = "attention"
    box: bool = True
    """Whether it predicts a bounding box, and keeps its points inside that."""
    refinement: bool = True
    """Whether each coarse point is refined from the nearest input points."""
    patch: tuple[PositiveInt, PositiveInt] = (32, 64)
    """The PointNet that describes the points around a seed."""
    seed: PositiveInt = 96
    heads: PositiveInt = 3
    seed_blocks: tuple[PositiveInt, ...] = (192, 192, 192, 192)
    """The hidden width of each transformer block over the seeds."""
    code: PositiveInt = 128
    """The feature vector of the whole object."""
    group: PositiveInt = 48
    group_blocks: tuple[PositiveInt, ...] = (96, 96)
    """The hidden width of each block in which neighbouring groups exchange features."""
    growth: tuple[PositiveInt, PositiveInt] = (32, 32)
    """The MLP that turns a coarse point into a disc."""
    judge: PositiveInt = 64
    """The hidden width of the MLP that predicts the error."""

    optimisation = Optimisation("muon", 5e-3, weight_decay=0.02, warm_up=0.02, averaging=0.02)
    fine_tune_rate = 3e-3
    fine_tune_steps = 7200
    decoder_layers = ("box", "recall", "to_groups", "move", "mixing", "to_coarse", "grow", "judge")
    outputs = ("xyz", "normals", "box", "error")
    optional_inputs = ("intensity", "frames")
    runs_on_arrays = True

    def build(self, backend: Backend = "pytorch") -> Any:
        from pointwright.complete.networks.anchor import Anchor

        return Anchor.build(backend, self)

    def loss(self, network: Any, batch: "TrainingBatch", teacher: Any = None) -> "Tensor":
        from pointwright.complete.networks.anchor_loss import anchor_loss

        return anchor_loss(network, batch, teacher)

    @classmethod
    def from_options(cls, pooling: str | None, without: Collection[str]) -> Self:
        parts = {part: part not in without for part in ("box", "refinement", "free_space")}
        return cls.model_validate({"pooling": pooling or "attention", **parts})


class PcnSettings(CompleteNetworkSettings, frozen=True):
    """The layer widths of `pcn`. The defaults are the published ones."""

    network: Literal["pcn"] = "pcn"
    first: tuple[PositiveInt, PositiveInt] = (128, 256)
    second: tuple[PositiveInt, PositiveInt] = (512, 1024)
    coarse: tuple[PositiveInt, PositiveInt] = (1024, 1024)
    folding: tuple[PositiveInt, PositiveInt] = (512, 512)
    rescaled: bool = False
    """Whether the inputs of its layers are scaled to about 1, and the code has a batch norm.

    In use all of that is linear, so it changes only how fast the published layers learn.
    """

    omitted_if_empty = ("channels", "free_space", "rescaled")
    input_points = 256
    # Muon would spend longer on PCN's wide matrices than the network spends on a batch.
    optimisation = Optimisation("adamw", 1e-3, warm_up=0.03, averaging=0.02)
    fine_tune_rate = 1e-4
    fine_tune_steps = 500
    decoder_layers = ("coarse", "fold", "bend")

    def build(self, backend: Backend = "pytorch") -> "nn.Module":
        from pointwright.complete.networks.pcn import Pcn

        return Pcn(self)

    def loss(self, network: Any, batch: "TrainingBatch", teacher: Any = None) -> "Tensor":
        from pointwright.complete.networks.pcn import pcn_loss

        return pcn_loss(network, batch, teacher)

    @classmethod
    def from_options(cls, pooling: str | None, without: Collection[str]) -> Self:
        return super().from_options(pooling, without).model_copy(update={"rescaled": True})


AnyCompleteSettings = AnchorSettings | PcnSettings

NETWORKS: dict[str, type[CompleteNetworkSettings]] = {
    settings.model_fields["network"].default: settings for settings in get_args(AnyCompleteSettings)
}
"""The settings class of each network, by name."""
DEFAULT_NETWORK = "anchor"


class CompleteSpec(BaseModel, frozen=True, extra="forbid"):
    """Everything in a completion model's file except its weights."""

    task: Literal["complete"] = "complete"
    network: AnyCompleteSettings = Field(discriminator="network")
    points: int = Field(default=512, ge=64, le=4096)
    """The network's number of input points. A cloud is averaged down or repeated up to it."""
    inputs: tuple[OptionalInput, ...] = ()
    """What the network was trained to read beside positions. A scan need not have them."""
    training: dict[str, Any] = {}
    """Facts about the run that trained the model."""
