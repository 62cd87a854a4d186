"""Which scans of a folder are done, so that an interrupted run goes on where it stopped."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointwright.io.atomic import replacing
from pointwright.io.paths import stamp_of

FOLDER_NAME = ".pointwright-done"


@dataclass(frozen=True)
class Ledger:
    """A small file for each finished result, written by whichever worker made it."""

    folder: Path
    settings: str
    """All else that the results depend on."""

    def recall(self, source: Path, result: Path) -> dict[str, Any] | None:
        """What was noted, if neither file nor any setting has changed since."""
        try:
            return dict(json.loads(self._entry(source, result).read_bytes()))
        except (OSError, ValueError):
            return None

    def note(self, source: Path, result: Path, facts: dict[str, Any]) -> None:
        with replacing(self._entry(source, result)) as temporary:
            temporary.write_text(json.dumps(facts), "utf-8")

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _entry(self, source: Path, result: Path) -> Path:
        state = self.settings, [(path.resolve(), stamp_of(path)) for path in (source, result)]
        return self.folder / hashlib.sha256(ascii(state).encode()).hexdigest()[:32]
