"""What a user may choose for a run, checked before any work starts."""

from typing import Annotated, Literal

from pydantic import Field

from pointwright.complete.spec import AnchorSettings, CompleteSpec, PcnSettings
from pointwright.errors import UsageError
from pointwright.learn.run import RunOptions
from pointwright.learn.schedule import Optimisation

BATCH = 8
# Muon would spend longer on PCN's wide matrices than the network spends on a batch.
OPTIMISATION = {
    "anchor": Optimisation("muon", 5e-3, weight_decay=0.02, warm_up=0.02, averaging=0.02),
    "pcn": Optimisation("adamw", 5e-4, warm_up=0.05, averaging=0.02),
}


class CompleteTrainingOptions(RunOptions, frozen=True):
    """`pointwright.train_complete` says what each means."""

    network: Literal["anchor", "pcn"] | None
    batch: Annotated[int, Field(ge=1, le=256)]
    pooling: Literal["attention", "max"] | None
    without: tuple[Literal["box", "refinement", "intensity", "frames"], ...]

    def spec(self, base: CompleteSpec | None, scanned: bool) -> CompleteSpec:
        """The model to train: `base`, or a new one, on meshes if `scanned` and else on pairs."""
        shaped = self.pooling or self.without
        if base is not None:
            if shaped or self.network not in (None, base.network.network):
                raise UsageError("--init brings its own network, pooling and parts")
            return base.model_copy(update={"training": {}})
        if self.network == "pcn":
            if shaped:
                raise UsageError("--pooling and --without need --network anchor")
            return CompleteSpec(network=PcnSettings())
        settings = AnchorSettings(
            pooling=self.pooling or "attention",
            box="box" not in self.without,
            refinement="refinement" not in self.without,
        )
        # Only simulated scans are sure to teach these.
        inputs = [name for name in ("intensity", "frames") if scanned and name not in self.without]
        return CompleteSpec.model_validate({"network": settings, "inputs": inputs})
