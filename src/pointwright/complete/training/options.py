"""The options of `train_complete`, and the spec of the model that they ask for."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from pointwright.complete.spec import DEFAULT_NETWORK, NETWORKS, CompleteSpec
from pointwright.errors import UsageError
from pointwright.learn.run import RunOptions

BATCH = 8
"""The default number of views in a training step."""

if TYPE_CHECKING:
    NetworkName = str
else:
    NetworkName = Literal[tuple(NETWORKS)]


class CompleteTrainingOptions(RunOptions, frozen=True):
    """The checked options of `pointwright.train_complete`, which describes each of them."""

    network: NetworkName | None
    batch: Annotated[int, Field(ge=1, le=256)]
    pooling: Literal["attention", "max"] | None
    without: tuple[Literal["box", "refinement", "free_space", "intensity", "frames"], ...]

    def build_spec(self, base: CompleteSpec | None, scanned: bool) -> CompleteSpec:
        """Return the spec of the model to train.

        Args:
            base: the spec of a model to fine-tune, or None for a new model.
            scanned: whether the data are meshes, which training scans, and not stored pairs.
        """
        if base is not None:
            if self.pooling or self.without or self.network not in (None, base.network.network):
                raise UsageError("`init=` brings its own network, pooling and parts")
            return base.model_copy(update={"training": {}})
        kind = NETWORKS[self.network or DEFAULT_NETWORK]
        # Only simulated scans are sure to contain intensity and earlier frames.
        inputs = [name for name in kind.optional_inputs if scanned and name not in self.without]
        settings = kind.from_options(self.pooling, self.without)
        return CompleteSpec.model_validate(
            {"network": settings, "points": kind.input_points, "inputs": inputs}
        )
