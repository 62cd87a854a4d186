"""From options and prepared scans to the model that is to be trained."""

import logging
from collections.abc import Sequence

import numpy as np

from pointwright.errors import DataError, UsageError
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import missing_field
from pointwright.segment.spec import Spec
from pointwright.segment.training import survey
from pointwright.segment.training.crops import LabelledScan
from pointwright.segment.training.options import Options
from pointwright.segment.training.recipes import RECIPES
from pointwright.segment.training.store import PreparedScan

log = logging.getLogger("pointwright")


def plan_model(
    scans: Sequence[PreparedScan], classes: Classes | None, options: Options, base: Spec | None
) -> Spec:
    """A new model for these scans, or `base` with their classes."""
    classes = classes or _unnamed_classes(scans, base)
    found = {int(index) for scan in scans for index in classes.indices(scan.ids)}
    absent = [name for index, name in enumerate(classes.names) if index not in found]
    if len(absent) == len(classes):
        ids = sorted({label for scan in scans for label in scan.ids.tolist()})
        raise DataError(f"no point has an id of the classes file; the scans hold {ids[:20]}")
    if absent:
        log.warning("No training point is of these classes: %s.", ", ".join(absent))
    if base is not None:
        if options.network is not None and options.network_settings() != base.network:
            raise UsageError("--init fixes the network; leave out --network")
        if options.fields is not None and set(options.fields) != {i.name for i in base.inputs}:
            raise UsageError("--init fixes the input fields; leave out --fields")
        if RECIPES[options.recipe].cube not in (None, base.cube):
            log.warning("--init fixes the shape of the crops, so the recipe's cubes are not used.")
        return base.model_copy(update={"classes": classes, "voxel": options.voxel or base.voxel})
    recipe = RECIPES[options.recipe]
    return Spec(
        network=options.network_settings(),
        classes=classes,
        inputs=survey.choose_inputs(scans, options.fields, recipe.optional_fields),
        voxel=options.voxel or survey.choose_voxel(scans),
        patch=options.patch,
        cube=recipe.cube,
    )


def _unnamed_classes(scans: Sequence[PreparedScan], base: Spec | None) -> Classes:
    """A class for each id. A base model with just these ids lends its names."""
    found = survey.found_classes(scans)
    covered = base is not None and set(found.known_ids) == set(base.classes.written_ids)
    return base.classes if base is not None and covered else found


def labelled_scans(scans: Sequence[PreparedScan], spec: Spec) -> list[LabelledScan]:
    """The scans with all their labels. Refuses one that lacks a field that the model needs."""
    for scan in scans:
        for item in spec.inputs:
            if not item.optional and item.name not in scan.fields:
                raise missing_field(str(scan.source), item.name)
    return [
        LabelledScan(
            scan,
            spec.classes,
            spec.inputs,
            np.ones(len(scan.counts), bool),
            survey.points_per_voxel(scan, spec.voxel),
        )
        for scan in scans
    ]
