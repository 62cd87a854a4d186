"""The command `live`."""

from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import Device, Json, Model, flag, option
from pointwright.cli.output import print_json


def live(
    model: Model,
    topic: Annotated[str, option("TOPIC", "The PointCloud2 topic to work on.")],
    out_topic: Annotated[
        str | None, option("TOPIC", "Where to publish. Default: TOPIC/labelled or /completed.")
    ] = None,
    interface: Annotated[
        str | None, option("NAME", "Join the network here: eth0, say, or an IPv4 address.")
    ] = None,
    domain: Annotated[
        int | None, option("N", "The ROS 2 domain. Default: ROS_DOMAIN_ID, or 0.")
    ] = None,
    max_objects: Annotated[
        int | None, option("N", "Complete only the nearest N of a scene. Default: 4.")
    ] = None,
    one_object: Annotated[
        bool, flag("--one-object", "Complete each cloud as one object, not a scene.")
    ] = False,
    seconds: Annotated[float | None, option("SECONDS", "Stop after this long.")] = None,
    sweeps: Annotated[int | None, option("N", "Stop after this many.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright live --model supports --topic /ouster/points

    Labels or completes the newest sweep of a ROS 2 topic, and publishes it under the same header,
    until Ctrl-C. It stays on loopback unless an interface is named.
    """
    result = pw.run_live(
        model,
        topic,
        out_topic=out_topic,
        interface=interface,
        domain=domain,
        seconds=seconds,
        sweeps=sweeps,
        max_objects=max_objects,
        one_object=one_object,
        device=device,
    )
    if as_json:
        print_json(result)
    else:
        print(
            f"Published {result.published:,} of {result.received:,} sweeps on {result.out_topic}: "
            f"{result.dropped:,} dropped, {result.failed:,} failed, {result.lost:,} lost on the way"
        )
        if result.published:
            print("Latency:", ", ".join(f"{k} {ms:.0f} ms" for k, ms in result.latency_ms.items()))
    raise typer.Exit(1 if result.failed and not result.published else 0)
