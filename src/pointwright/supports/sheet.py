"""What the mine tells us: the maker's sheet, and its own limits."""

from collections.abc import Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import FileError
from pointwright.io.formats import StrPath
from pointwright.io.typed_yaml import read_nodes

Height = Annotated[float, Field(ge=0.4, le=12)]
Advance = Annotated[float, Field(ge=0.2, le=2)]
Millimetres = Annotated[float, Field(ge=5, le=2000)]
Degrees = Annotated[float, Field(ge=0.5, le=45)]


class _Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Values from a file that a person types."""


class Sheet(_Settings, frozen=True):
    """The maker's figures for one type of support. The bounds take in every support built."""

    name: str = Field(min_length=1, max_length=200)
    legs: int
    centre_distance_m: float = Field(ge=1, le=3)
    height_range_m: tuple[Height, Height]
    canopy_length_m: float = Field(ge=2, le=10)
    canopy_width_m: float = Field(ge=0.8, le=3)
    canopy_thickness_m: float = Field(ge=0.05, le=1.2)
    side_plate_height_m: float = Field(ge=0.05, le=1.5)
    leg_diameter_m: float = Field(ge=0.1, le=0.9)
    leg_spacing_m: float = Field(ge=0.3, le=2)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        low, high = self.height_range_m
        rules = {
            f"legs must be 2 or 4, not {self.legs}": self.legs in (2, 4),
            "height_range_m must be [least, greatest]": low < high,
            "canopy_width_m cannot exceed centre_distance_m": (
                self.canopy_width_m <= self.centre_distance_m
            ),
            "leg_diameter_m must be less than leg_spacing_m, or the legs would overlap": (
                self.leg_diameter_m < self.leg_spacing_m
            ),
            "leg_spacing_m must be less than canopy_width_m": (
                self.leg_spacing_m < self.canopy_width_m
            ),
            "canopy_thickness_m must be less than the least of height_range_m": (
                self.canopy_thickness_m < low
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)
        return self


class Limits(_Settings, frozen=True):
    """What a mine allows. Those that are None come from the sheet."""

    straightness_mm: Millimetres = 50
    spacing_mm: Millimetres = 100
    pitch_deg: Degrees = 7
    lean_deg: Degrees = 5
    step_mm: Millimetres | None = None
    height_range_m: tuple[Height, Height] | None = None
    advance_m: tuple[Advance, Advance] = (0.6, 0.9)
    """How far a support that has just advanced may stand ahead of the rest."""

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        for name in ("height_range_m", "advance_m"):
            span = getattr(self, name)
            if span and span[0] > span[1]:
                raise ValueError(f"{name} must be [least, greatest]")
        return self

    def for_sheet(self, sheet: Sheet) -> "Limits":
        """These limits, with the sheet's in place of those left open."""
        step = self.step_mm or 1000 * sheet.side_plate_height_m * 2 / 3
        heights = self.height_range_m or sheet.height_range_m
        return self.model_copy(update={"step_mm": step, "height_range_m": heights})


Settings = TypeVar("Settings", bound=_Settings)


def read_settings(path: StrPath | Settings, kind: type[Settings]) -> Settings:
    """A `Sheet` or `Limits` from YAML lines of `name: value`, unless it is one already."""
    if not isinstance(path, str | PathLike):
        return path
    typed = _typed_values(Path(path))
    for key in typed:
        if key not in kind.model_fields:
            near = get_close_matches(key.lower(), kind.model_fields, 1, cutoff=0.5)
            hint = f"did you mean {near[0]}?" if near else "use " + ", ".join(kind.model_fields)
            raise FileError(f"{path}: {key!r} is not a known name; {hint}")
    try:
        return kind.model_validate(typed)
    except ValidationError as error:
        reasons = dict.fromkeys(_reason(fault, typed) for fault in error.errors())
        raise FileError(f"{path}: {'; '.join(reasons)}") from error


def _typed_values(path: Path) -> dict[str, str | list[str]]:
    document = read_nodes(path)
    if not isinstance(document, yaml.MappingNode):
        raise FileError(f"{path} must hold lines of `name: value`, with a space after the colon")
    typed: dict[str, str | list[str]] = {}
    for key, node in document.value:
        name, place = str(key.value), f"{path}, line {key.start_mark.line + 1}"
        listed = isinstance(node, yaml.SequenceNode)
        items = node.value if listed else [node]
        if name in typed:
            raise FileError(f"{place}: {name} is given twice")
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise FileError(f"{place}: {name} must be a plain value; put text in quotes")
        typed[name] = [item.value for item in items] if listed else node.value
    return typed


def _reason(fault: Mapping[str, Any], typed: Mapping[str, object]) -> str:
    if not fault["loc"]:
        return str(fault["msg"]).removeprefix("Value error, ")
    name = fault["loc"][0]
    if typed.get(name, "") == "":
        return f"{name} is missing"
    if fault["type"] in ("missing", "too_long", "tuple_type"):
        return f"{name} must be two numbers, as in [1.5, 2.0]"
    if fault["type"] == "float_parsing":
        return f"{name} must be a number with a decimal point and no unit, not {fault['input']!r}"
    return f"{name} is {fault['input']!r}, but {fault['msg'].removeprefix('Input ').lower()}"
