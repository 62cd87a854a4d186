"""The options of a run that trains a segmentation model. They are checked before any work."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pointwright.errors import UsageError
from pointwright.learn.run import RunOptions
from pointwright.options import check_choice
from pointwright.segment.inputs import FieldName
from pointwright.segment.networks.settings import NetworkPreset
from pointwright.segment.networks.table import DEFAULT_NETWORK, list_presets
from pointwright.segment.training.recipes import RECIPES, SegmentRecipe


class SegmentTrainingOptions(RunOptions, frozen=True):
    """The docstring of `pointwright.train_segment` says what each option means."""

    network: str | None
    recipe: str
    voxel: Annotated[float, Field(ge=1e-4, le=100)] | None
    fields: tuple[FieldName, ...] | None
    batch: Annotated[int, Field(ge=2, le=64)] | None  # One crop may leave batch norm one row.
    sampling: Literal["random", "sparse", "normals"] | None
    pooling: Literal["attentive", "max"] | None
    upsampling: Literal["nearest", "three"] | None
    init: Literal["none"] | None = None
    """Set if the run must start from nothing. A model to start from is not among the options."""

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
    def _check_choices(self) -> Self:
        presets = list_presets()
        check_choice("network", self.network, [None, *presets])
        check_choice("recipe", self.recipe, RECIPES)
        for option in self._network_options:
            offered_by = [
                name for name, one in presets.items() if option in one.settings.option_names
            ]
            if (self.network or DEFAULT_NETWORK) not in offered_by:
                raise UsageError(f'`{option}=` needs `network="{offered_by[0]}"`')
        return self

    @property
    def _network_options(self) -> dict[str, str]:
        return self.model_dump(include={"sampling", "pooling", "upsampling"}, exclude_none=True)

    @property
    def allows_shipped_start(self) -> bool:
        """Whether the user has fixed nothing that a shipped model to start from would change."""
        is_default = self.network is None and self.fields is None and self.recipe == "default"
        return is_default and self.init is None

    def choose_recipe(self) -> SegmentRecipe:
        """Return the named recipe, with the user's batch size if one was given."""
        recipe = RECIPES[self.recipe]
        return replace(recipe, batch=self.batch or recipe.batch)

    def wants_terrain(self, interrupted: Mapping[str, Any]) -> bool:
        """Return whether the model gets the field `terrain`, given any run that is resumed."""
        if self.fields is not None:
            return "terrain" in self.fields
        if "inputs" in interrupted:
            return any(item["name"] == "terrain" for item in interrupted["inputs"])
        return RECIPES[self.recipe].terrain

    def choose_network(self) -> NetworkPreset:
        """Return the named preset, with the user's options for its network."""
        preset = list_presets(RECIPES[self.recipe].cube)[self.network or DEFAULT_NETWORK]
        return preset._replace(settings=preset.settings.model_copy(update=self._network_options))
