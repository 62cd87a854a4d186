"""What a user may choose for a run, checked before any work starts."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from pointwright.errors import UsageError
from pointwright.learn.run import RunOptions
from pointwright.segment.inputs import FieldName
from pointwright.segment.networks.randla_settings import COMPACT, INDOOR, OUTDOOR, NfeSettings
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import AnySegmentNetwork
from pointwright.segment.training.recipes import RECIPES, SegmentRecipe

_COMPACT_PATCH = 4096
_Ablation = Literal["nfe-1", "nfe-2", "nfe-3", "nfe-4"]


class SegmentTrainingOptions(RunOptions, frozen=True):
    """`pointwright.train_segment` says what each means."""

    network: Literal["swift", "randla", "randla-compact", "nfe", _Ablation] | None
    recipe: Literal["default", "aerial", "longwall", "indoor", "supports"]
    voxel: Annotated[float, Field(ge=1e-4, le=100)] | None
    fields: tuple[FieldName, ...] | None
    batch: Annotated[int, Field(ge=2, le=64)] | None  # One crop may leave batch norm one row.
    sampling: Literal["random", "sparse", "normals"] | None
    pooling: Literal["attentive", "max"] | None
    upsampling: Literal["nearest", "three"] | None

    @field_validator("fields", mode="before")
    @classmethod
    def _read_field_names(cls, given: object) -> object:
        """Accept the names as a list or with commas, in any letter case, and "color" too."""
        names = given.split(",") if isinstance(given, str) else given
        if not isinstance(names, list | tuple):
            return given
        words = (str(name).strip().lower() for name in names)
        return tuple("colour" if word == "color" else word for word in words if word != "none")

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

    def chosen_recipe(self) -> SegmentRecipe:
        recipe = RECIPES[self.recipe]
        return replace(recipe, batch=self.batch or recipe.batch)

    def network_settings(self) -> AnySegmentNetwork:
        """The chosen network's shape."""
        if self.network in (None, "swift"):
            return SwiftSettings()
        cube = RECIPES[self.recipe].cube
        presets: dict[str | None, AnySegmentNetwork] = {
            "randla": INDOOR if cube else OUTDOOR,
            "randla-compact": COMPACT,
            "nfe": NfeSettings(),
            **{f"nfe-{step}": NfeSettings.ablated(step) for step in range(1, 5)},
        }
        preset = presets[self.network]
        return preset.model_copy(update={**self._randla_choices, "unit": cube or 1.0})
