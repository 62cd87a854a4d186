"""The two files that a mine provides: the maker's data sheet for a support, and its own limits."""

from collections.abc import Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import BaseModel, Field, ValidationError, model_validator

from pointwright.errors import FileError
from pointwright.io.formats import StrPath
from pointwright.io.typed_yaml import read_yaml_nodes
from pointwright.supports.numbering import Numbers

# The bounds in this file are wide enough for any support. They catch a value in the wrong unit.
Height = Annotated[float, Field(ge=0.4, le=12)]
Advance = Annotated[float, Field(ge=0.2, le=2)]
Millimetres = Annotated[float, Field(ge=5, le=2000)]
Degrees = Annotated[float, Field(ge=0.5, le=45)]

_MAIN_SHEET_ONLY = ("skip", "other_types")


class _YamlSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The base of settings that a person types into a YAML file."""


class Sheet(_YamlSettings, frozen=True):
    """The maker's data sheet for one type of roof support. Lengths are in metres.

    Attributes:
        name: the type, such as "ZY9000/20/40".
        legs: 2 or 4.
        centre_distance_m: the nominal distance from one support to the next.
        height_range_m: the least and the greatest height of the support.
        canopy_length_m: from the canopy's rear end to its tip.
        canopy_width_m: across the canopy, along the face.
        canopy_thickness_m: from the canopy's main underside to its top, at the legs.
        side_plate_height_m: the height of the plates along the canopy's sides.
        leg_diameter_m: the outer diameter of a leg's barrel, which is its thickest stage.
        leg_spacing_m: between the axes of the left and the right leg.
        skip: the numbers of supports to leave out, as a list or as text such as "1-3, 148".
        other_types: the face's other types, such as those at the gates. Each is a dict with a
            `name`, its `numbers`, the values that differ from this sheet's, and perhaps
            `set_back_m`, by which its legs stand behind the face's line.
    """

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
    skip: Numbers = ()
    other_types: tuple["OtherType", ...] = ()

    def __repr__(self) -> str:
        return f"Sheet(name={self.name!r}, legs={self.legs}, height_range_m={self.height_range_m})"

    def for_number(self, number: int) -> "Sheet":
        """Return the sheet of the support with this number: one of `other_types`, or this one."""
        return next((other for other in self.other_types if number in other.numbers), self)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_other_types(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(values.get("other_types"), list | tuple):
            return values
        sizes = {name: values[name] for name in values.keys() - {"name", *_MAIN_SHEET_ONLY}}
        others = [sizes | one if isinstance(one, dict) else one for one in values["other_types"]]
        return values | {"other_types": others}

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        low, high = self.height_range_m
        numbers = [number for other in self.other_types for number in other.numbers]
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
            "a support's number cannot be in two of other_types": len(numbers) == len(set(numbers)),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)
        return self


class OtherType(Sheet, frozen=True):
    """The sheet of a type of which a face has only a few supports, with their numbers."""

    numbers: Numbers = Field(min_length=1)
    set_back_m: float | None = Field(default=None, ge=-3, le=3)


Sheet.model_rebuild()


class Limits(_YamlSettings, frozen=True):
    """The limits that a mine sets for its supports. A single value holds in both directions.

    Attributes:
        straightness_mm: the distance of a support from the face's line.
        spacing_mm: the difference between a centre distance and the nominal one.
        pitch_deg: the canopy's pitch against the seam.
        lean_deg: the sideways roll against the seam.
        step_mm: the step between neighbouring canopies; by default 2/3 of the side plate's height.
        height_range_m: the least and the greatest height; by default the sheet's range.
        contact_mm: the least gap between the canopy's top and the roof.
        skew_deg: the support's heading, from square to the face.
        advance_m: the least and the greatest web, by which one run of supports stands ahead of
            the next.
        skip: the numbers of supports to leave out, as in a `Sheet`.
    """

    straightness_mm: Millimetres = 50
    spacing_mm: Millimetres = 100
    pitch_deg: Degrees = 7
    lean_deg: Degrees = 5
    step_mm: Millimetres | None = None
    height_range_m: tuple[Height, Height] | None = None
    contact_mm: Millimetres = 150
    skew_deg: Degrees = 5
    advance_m: tuple[Advance, Advance] = (0.5, 1.0)
    skip: Numbers = ()

    @model_validator(mode="after")
    def _check_ranges_rise(self) -> Self:
        for name in ("height_range_m", "advance_m"):
            span = getattr(self, name)
            if span and span[0] > span[1]:
                raise ValueError(f"{name} must be [least, greatest]")
        return self

    def for_sheet(self, sheet: Sheet) -> "Limits":
        """Return these limits with the step and the heights taken from the sheet, where None."""
        # With a larger step, the side plates of neighbours would hardly overlap.
        step = self.step_mm or 1000 * sheet.side_plate_height_m * 2 / 3
        heights = self.height_range_m or sheet.height_range_m
        return self.model_copy(update={"step_mm": step, "height_range_m": heights})


Settings = TypeVar("Settings", bound=_YamlSettings)


def read_settings(path: StrPath | Settings, kind: type[Settings]) -> Settings:
    """Return a `Sheet` or `Limits` from a YAML file. If `path` is already one, return it."""
    if not isinstance(path, str | PathLike):
        return path
    typed = _read_mapping(read_yaml_nodes(Path(path)), list(kind.model_fields), Path(path))
    try:
        return kind.model_validate(typed)
    except ValidationError as error:
        # The other types take their values from the main one, and would repeat its errors.
        own = [detail for detail in error.errors() if detail["loc"][:1] != ("other_types",)]
        reasons = dict.fromkeys(_describe_error(detail, typed) for detail in own or error.errors())
        raise FileError(f"{path}: {'; '.join(reasons)}") from error


def _read_mapping(mapping: yaml.Node | None, names: list[str], path: Path) -> dict[str, Any]:
    """Return lines `name: value` of a YAML file, with each value as it was typed."""
    if not isinstance(mapping, yaml.MappingNode):
        raise FileError(f"{path} must hold lines of `name: value`, with a space after the colon")
    typed: dict[str, Any] = {}
    for key, node in mapping.value:
        name = str(key.value)
        location = f"{path}, line {key.start_mark.line + 1}"
        is_list = isinstance(node, yaml.SequenceNode)
        items = node.value if is_list else [node]
        if name not in names:
            near = get_close_matches(name.lower(), names, 1, cutoff=0.5)
            hint = f"did you mean {near[0]}?" if near else "use " + ", ".join(names)
            raise FileError(f"{path}: {name!r} is not a known name; {hint}")
        if name in typed:
            raise FileError(f"{location}: {name} is given twice")
        if name == "other_types":
            typed[name] = _read_other_types(items if node.value else [], location, path)
        elif all(isinstance(item, yaml.ScalarNode) for item in items):
            typed[name] = [item.value for item in items] if is_list else node.value
        else:
            raise FileError(f"{location}: {name} must be a plain value; put text in quotes")
    return typed


def _read_other_types(nodes: list[yaml.Node], location: str, path: Path) -> list[dict[str, Any]]:
    if not all(isinstance(node, yaml.MappingNode) for node in nodes):
        raise FileError(f"{location}: start each of other_types on a new line, with `- name:`")
    names = [name for name in OtherType.model_fields if name not in _MAIN_SHEET_ONLY]
    return [_read_mapping(node, names, path) for node in nodes]


def _describe_error(detail: Mapping[str, Any], typed: Mapping[str, Any]) -> str:
    """Return one of pydantic's validation errors in plain words."""
    if not detail["loc"]:
        return str(detail["msg"]).removeprefix("Value error, ")
    name = detail["loc"][0]
    if name == "other_types":
        _, index, *inner = detail["loc"]
        reason = _describe_error({**detail, "loc": inner}, typed[name][index])
        return f"in entry {index + 1} of other_types, {reason}"
    if not typed.get(name):
        return f"{name} is missing"
    if detail["type"] in ("missing", "too_long", "tuple_type"):
        return f"{name} must be two numbers, as in [1.5, 2.0]"
    if detail["type"] == "float_parsing":
        return f"{name} must be a number with a decimal point and no unit, not {detail['input']!r}"
    return f"{name} is {detail['input']!r}, but {detail['msg'].removeprefix('Input ').lower()}"
