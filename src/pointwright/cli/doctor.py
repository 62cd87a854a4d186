"""The `doctor` command."""

import pointwright as pw
from pointwright.cli.options import Json
from pointwright.cli.output import print_json, print_table
from pointwright.extras import EXTRAS, explain_install


def doctor(as_json: Json = False) -> None:
    """Example: pointwright doctor --json

    Shows the versions, devices, threads, optional parts and models of this installation.
    """
    installation = pw.doctor()
    if as_json:
        print_json(installation)
        return
    rows = [
        ("pointwright", installation.version),
        ("Python", f"{installation.python} on {installation.platform}"),
        ("Devices", ", ".join(installation.devices)),
        ("Providers", ", ".join(installation.providers) or "none"),
        ("Threads", ", ".join(f"{pool} {count}" for pool, count in installation.threads.items())),
        ("Models", ", ".join(installation.models) or "none"),
        *installation.libraries.items(),
    ]
    for extra, version in installation.extras.items():
        missing = f"missing; for {EXTRAS[extra].purpose}, {explain_install(extra)}"
        rows.append((extra, version or missing))
    print_table(rows, text_columns=2)
