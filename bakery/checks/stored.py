"""An image's checks in its record. The gate runs these, since the recipe may have changed or gone since the bake."""

import base64
from dataclasses import dataclass

from bakery.checks import earlier
from bakery.checks.model import Check, File, Result
from bakery.core.files import Json
from bakery.registry.record import Record, folder

_HOLDS_SECRET = "needs a secret, which is not stored"
_NOT_KEPT = "needs its script, which the release that baked this image did not store"


@dataclass(frozen=True)
class GateChecks:
    runnable: list[Check]
    unavailable: list[Result]  # each is `untested`, and says why


def _key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/checks.json"


def _dump_file(file: File) -> Json:
    return {"path": file.path, "mode": file.mode, "base64": base64.b64encode(file.content).decode()}


def _load_file(entry: Json) -> File:
    return File(entry["path"], entry["mode"], base64.b64decode(entry["base64"]))


def store(record: Record, recipe: str, version: str, checks: list[Check]) -> None:
    """Keep those that the gate runs. Of a check that holds a secret, only the name is kept."""
    kept = [check for check in checks if check.on_gate and not check.holds_secret]
    withheld = [check for check in checks if check.on_gate and check.holds_secret]
    folders = list(dict.fromkeys(check.files for check in kept))
    document = {
        "checks": [
            {
                "role": check.role,
                "name": check.name,
                "script": check.script,
                "needs": check.needs,
                "timeout": check.timeout,
                "folder": folders.index(check.files),
            }
            for check in kept
        ],
        "withheld": [{"role": check.role, "name": check.name} for check in withheld],
        "folders": [[_dump_file(file) for file in files] for files in folders],
    }
    record.write(_key(recipe, version), document)


def for_gate(record: Record, recipe: str, version: str) -> GateChecks:
    document = record.read(_key(recipe, version))
    if document is None:
        runnable, lost = earlier.rebuild(record.manifest(recipe, version).plain())
        return GateChecks(runnable, [Result(role, name, "untested", _NOT_KEPT) for role, name in lost])
    folders = [tuple(map(_load_file, files)) for files in document["folders"]]
    runnable = [
        Check(row["role"], row["name"], row["script"], tuple(row["needs"]), row["timeout"], folders[row["folder"]])
        for row in document["checks"]
    ]
    withheld = [Result(row["role"], row["name"], "untested", _HOLDS_SECRET) for row in document["withheld"]]
    return GateChecks(runnable, withheld)
