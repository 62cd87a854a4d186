import pointwright as pw
from pointwright.cli.options import Json
from pointwright.cli.output import print_json, print_table
from pointwright.extras import EXTRAS, explain_install


def doctor(as_json: Json = False) -> None:
    """Example: pointwright doctor --json

    Shows the versions, devices, threads, optional parts and models of this installation.
    """
    found = pw.doctor()
    if as_json:
        print_json(found)
        return
    rows = [
        ("pointwright", found.version),
        ("Python", f"{found.python} on {found.platform}"),
        ("Devices", ", ".join(found.devices)),
        ("Providers", ", ".join(found.providers) or "none"),
        ("Threads", ", ".join(f"{pool} {count}" for pool, count in found.threads.items())),
        ("Models", ", ".join(found.models) or "none"),
        *found.libraries.items(),
    ]
    for extra, version in found.extras.items():
        missing = f"missing; for {EXTRAS[extra].purpose}, {explain_install(extra)}"
        rows.append((extra, version or missing))
    print_table(rows, text_columns=2)
