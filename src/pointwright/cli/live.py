from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import Device, Json, Model
from pointwright.cli.output import print_json


def live(
    model: Model,
    topic: Annotated[str, typer.Option(metavar="T", help="The PointCloud2 topic to work on.")],
    out_topic: Annotated[
        str | None, typer.Option(metavar="T", help="By default T/labelled or T/completed.")
    ] = None,
    interface: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Join the network on this interface, such as eth0."),
    ] = None,
    domain: Annotated[
        int | None, typer.Option(metavar="N", help="By default ROS_DOMAIN_ID, or 0.")
    ] = None,
    max_objects: Annotated[
        int, typer.Option(metavar="N", help="How many objects to complete, nearest first.")
    ] = 4,
    one_object: Annotated[
        bool, typer.Option("--one-object", help="Complete each cloud as one object, not a scene.")
    ] = False,
    seconds: Annotated[float | None, typer.Option(metavar="S", help="Stop after this.")] = None,
    sweeps: Annotated[int | None, typer.Option(metavar="N", help="Stop after this many.")] = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright live --model supports --topic /ouster/points

    Labels or completes the newest sweep of a ROS 2 topic, and publishes it under the same header,
    until Ctrl-C. It stays on loopback unless an interface is named.
    """
    done = pw.run_live(
        model, topic, out_topic=out_topic, interface=interface, domain=domain, seconds=seconds,
        sweeps=sweeps, max_objects=max_objects, one_object=one_object, device=device,
    )  # fmt: skip
    if as_json:
        print_json(done)
    else:
        print(
            f"Published {done.published:,} of {done.received:,} sweeps on {done.out_topic}: "
            f"{done.dropped:,} dropped, {done.failed:,} failed, {done.lost:,} lost on the way"
        )
        if done.published:
            print("Latency:", ", ".join(f"{k} {ms:.0f} ms" for k, ms in done.latency_ms.items()))
    raise typer.Exit(1 if done.failed and not done.published else 0)
