"""The command `live`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.complete import (
    Gap,
    Instances,
    Label,
    LabelClasses,
    MaxError,
    OneObject,
    SegmentWith,
    Sensor,
    TemplateFolder,
)
from pointwright.cli.gripper import Finger, Grasps, Opening, Palm, make_gripper
from pointwright.cli.options import Crop, Device, Json, LabelField, Up, flag, option
from pointwright.cli.output import format_count, print_json
from pointwright.complete.defaults import MAX_ERROR
from pointwright.options import spell_flags

if TYPE_CHECKING:
    from pointwright.api.live import LiveResult


def live(
    topic: Annotated[str, option("TOPIC", "The PointCloud2 topic to work on.")],
    model: Annotated[
        str | None, option("MODEL", "A model file, or a shipped model's name.")
    ] = None,
    out_topic: Annotated[
        str | None,
        option("TOPIC", "Where to publish. Default: TOPIC/labelled, /completed or /supports."),
    ] = None,
    imu: Annotated[
        str | None, option("TOPIC", "An Imu topic, for which way is up where tf does not tell.")
    ] = None,
    tf_namespace: Annotated[
        str | None, option("NAME", "Whose tf to use, where several robots have one.")
    ] = None,
    node_name: Annotated[str, option("NAME", "The node's name in ROS 2.")] = "pointwright",
    interface: Annotated[
        str | None, option("NAME", "Join the network here: eth0, say, or an IPv4 address.")
    ] = None,
    domain: Annotated[
        int | None, option("N", "The ROS 2 domain. Default: ROS_DOMAIN_ID, or 0.")
    ] = None,
    max_objects: Annotated[
        int | None, option("N", "Complete only the nearest N of a scene. Default: 4.")
    ] = None,
    one_object: OneObject = False,
    sensor: Sensor = None,
    crop: Crop = None,
    scene: Annotated[bool, flag("--scene", "With --crop: the box holds several objects.")] = False,
    instances: Instances = None,
    label: Label = None,
    label_field: LabelField = None,
    classes: LabelClasses = None,
    segment_with: SegmentWith = None,
    gap: Gap = None,
    templates: TemplateFolder = None,
    max_error: MaxError = MAX_ERROR,
    grasps: Grasps = 0,
    opening: Opening = None,
    finger: Finger = None,
    palm: Palm = None,
    up: Up = None,
    support: Annotated[
        Path | None, option("SHEET.yaml", "Watch the roof supports that this sheet describes.")
    ] = None,
    limits: Annotated[Path | None, option("LIMITS.yaml", "The mine's own limits.")] = None,
    first_number: Annotated[
        int | None, option("N", "The number of the first support in view at the start.")
    ] = None,
    sensor_at: Annotated[
        int | None, option("N", "The number of the support at which the sensor starts.")
    ] = None,
    reverse: Annotated[
        bool, flag("--reverse", "Number from left to right, looking at the coal.")
    ] = False,
    log: Annotated[
        Path | None, option("FILE", "Append the supports' changes and states as JSON Lines.")
    ] = None,
    seconds: Annotated[float | None, option("SECONDS", "Stop after this long.")] = None,
    sweeps: Annotated[int | None, option("N", "Stop after this many.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright live --model objects --topic /camera/depth/points --grasps 5

    A ROS 2 node that works on the newest sweep of a topic, until Ctrl-C. It publishes labels, or
    completed objects with their boxes and grasps, or with --support the state of each roof support.
    It stays on loopback unless an interface is named.
    """
    result = pw.run_live(
        model,
        topic,
        out_topic=out_topic,
        imu=imu,
        tf_namespace=tf_namespace,
        node_name=node_name,
        interface=interface,
        domain=domain,
        max_objects=max_objects,
        one_object=one_object,
        sensor=sensor,
        crop=crop,
        scene=scene,
        instances=instances,
        label=label,
        label_field=label_field,
        classes=classes,
        segment_with=segment_with,
        gap=gap,
        templates=templates,
        max_error=max_error,
        grasps=grasps,
        gripper=make_gripper(opening, finger, palm),
        up=up,
        support=support,
        limits=limits,
        first_number=first_number,
        sensor_at=sensor_at,
        reverse=reverse,
        log=log,
        seconds=seconds,
        sweeps=sweeps,
        device=device,
    )
    if as_json:
        print_json(result)
    else:
        _print_summary(result, grasps > 0)
    saw_no_support = support and result.received and not result.summary["supports"]
    raise typer.Exit(1 if (result.failed and not result.published) or saw_no_support else 0)


def _print_summary(result: "LiveResult", has_grasps: bool) -> None:
    lost = f"{result.lost:,} lost on the way in" if result.lost_is_known else "losses not known"
    print(
        f"Published {result.published:,} of {result.received:,} sweeps on {result.out_topic}: "
        f"{result.dropped:,} dropped, {result.failed:,} failed, {lost}"
    )
    for kind, missed in ("reliable", result.unconfirmed), ("best-effort", result.overflowed):
        if missed:
            print(f"A {kind} subscriber missed up to {format_count(missed, 'message')}")
    if result.published:
        print("Latency:", ", ".join(f"{k} {ms:.0f} ms" for k, ms in result.latency_ms.items()))
    summary = result.summary
    if "line" in summary:
        for line in summary["line"], *summary["notes"]:
            print(spell_flags(line))
    if "objects" in summary and result.published:
        print(
            f"Objects in all sweeps: {summary['objects']:,} completed, of which "
            f"{summary['unreliable']:,} unreliable; {summary['objects_left_out']:,} left out"
        )
        if has_grasps:
            print(
                f"Grasps: {summary['grasps']:,} published; "
                f"{summary['grasps_withheld']:,} on unreliable objects were not"
            )
