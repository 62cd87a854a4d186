"""What a user may choose for a run, checked before any work starts."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import UsageError
from pointwright.segment.inputs import FieldName
from pointwright.segment.randla_graph import COMPACT, INDOOR, OUTDOOR, NfeSettings
from pointwright.segment.spec import NetworkSettings
from pointwright.segment.swift_graph import SwiftSettings
from pointwright.segment.training.recipes import RECIPES

_COMPACT_PATCH = 4096
_Ablation = Literal["nfe-1", "nfe-2", "nfe-3", "nfe-4"]


class Options(BaseModel, frozen=True, allow_inf_nan=False):
    """`pointwright.train_segment` says what each means."""

    network: Literal["swift", "randla", "randla-compact", "nfe", _Ablation] | None
    recipe: Literal["default", "aerial", "longwall", "indoor", "supports"]
    minutes: Annotated[float, Field(gt=0)] | None
    epochs: Annotated[int, Field(gt=0)] | None
    seed: int = Field(ge=0)
    voxel: Annotated[float, Field(ge=1e-4, le=100)] | None
    fields: tuple[FieldName, ...] | None
    batch: Annotated[int, Field(ge=2, le=64)] | None  # One crop may leave batch norm one row.
    sampling: Literal["random", "sparse", "normals"] | None
    pooling: Literal["attentive", "max"] | None
    upsampling: Literal["nearest", "three"] | None

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """The options, or a `UsageError` that names the first wrong one."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Input ")
            raise UsageError(f"--{first['loc'][0]} {reason}, not {first['input']!r}") from error

    @model_validator(mode="after")
    def _randla_options_need_randla(self) -> Self:
        if self._randla_choices and self.network not in ("randla", "randla-compact"):
            raise UsageError(f"--{next(iter(self._randla_choices))} needs --network randla")
        return self

    @property
    def _randla_choices(self) -> dict[str, str]:
        return self.model_dump(include={"sampling", "pooling", "upsampling"}, exclude_none=True)

    @property
    def patch(self) -> int:
        """Voxels in a crop."""
        return _COMPACT_PATCH if self.network == "randla-compact" else RECIPES[self.recipe].patch

    def network_settings(self) -> NetworkSettings:
        """The chosen network's shape."""
        if self.network in (None, "swift"):
            return SwiftSettings()
        cube = RECIPES[self.recipe].cube
        presets: dict[str | None, NetworkSettings] = {
            "randla": INDOOR if cube else OUTDOOR,
            "randla-compact": COMPACT,
            "nfe": NfeSettings(),
            **{f"nfe-{step}": NfeSettings.ablated(step) for step in range(1, 5)},
        }
        preset = presets[self.network]
        return preset.model_copy(update={**self._randla_choices, "unit": cube or 1.0})
