"""An image's checks in its record. The gate runs these, since the recipe may have changed or gone since the bake."""

import base64
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bakery.checks import earlier
from bakery.checks.model import Capability, Check, CheckFile, CheckResult
from bakery.registry.document import Document
from bakery.registry.record import Record, folder

_HOLDS_SECRET = "needs a secret, which is not stored"
_NOT_KEPT = "needs its script, which the release that baked this image did not store"


@dataclass(frozen=True)
class GateChecks:
    """What the gate can run on an image's nodes, and what it cannot."""

    runnable: list[Check]
    unavailable: list[CheckResult]  # each is `untested`, and says why


def _require_base64(text: str) -> str:
    base64.b64decode(text, validate=True)
    return text


class _StoredFile(Document):
    path: str
    mode: int = Field(ge=0, le=0o177777)
    base64: Annotated[str, AfterValidator(_require_base64)]


class _CheckName(Document):
    role: str
    name: str


class _StoredCheck(_CheckName):
    script: str
    needs: tuple[Capability, ...]
    timeout: int = Field(gt=0)
    folder: int  # an index into `folders`


class _StoredChecks(Document):
    checks: list[_StoredCheck]
    withheld: list[_CheckName]
    folders: list[list[_StoredFile]]

    @model_validator(mode="after")
    def _require_each_folder(self) -> Self:
        for check in self.checks:
            if check.folder not in range(len(self.folders)):
                raise ValueError(f"there is no folder {check.folder}")
        return self


def _key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/checks.json"


def store(record: Record, recipe: str, version: str, checks: list[Check]) -> None:
    """Keep the checks that the gate runs. Of one that holds a secret, only the name is kept."""
    kept = [check for check in checks if check.on_gate and not check.holds_secret]
    withheld = [check for check in checks if check.on_gate and check.holds_secret]
    folders = list(dict.fromkeys(check.files for check in kept))
    document = _StoredChecks(
        checks=[_stored_check(check, folders.index(check.files)) for check in kept],
        withheld=[_CheckName(role=check.role, name=check.name) for check in withheld],
        folders=[[_stored_file(file) for file in files] for files in folders],
    )
    record.write(_key(recipe, version), document.plain())


def _stored_check(check: Check, index: int) -> _StoredCheck:
    return _StoredCheck(
        role=check.role, name=check.name, script=check.script, needs=check.needs, timeout=check.timeout, folder=index
    )


def _stored_file(file: CheckFile) -> _StoredFile:
    return _StoredFile(path=file.path, mode=file.mode, base64=base64.b64encode(file.content).decode())


def for_gate_among(checks: list[Check]) -> GateChecks:
    """What `for_gate` would give for an image with these checks, for one that has no record."""
    wanted = [check for check in checks if check.on_gate]
    withheld = [CheckResult(each.role, each.name, "untested", _HOLDS_SECRET) for each in wanted if each.holds_secret]
    return GateChecks([check for check in wanted if not check.holds_secret], withheld)


def for_gate(record: Record, recipe: str, version: str) -> GateChecks:
    """The checks that an image was baked with."""
    document = record.load(_key(recipe, version), _StoredChecks)
    if document is None:
        runnable, lost = earlier.rebuild(record.manifest(recipe, version))
        return GateChecks(runnable, [CheckResult(entry.role, entry.name, "untested", _NOT_KEPT) for entry in lost])
    folders = [
        tuple(CheckFile(file.path, file.mode, base64.b64decode(file.base64)) for file in files)
        for files in document.folders
    ]
    runnable = [
        Check(row.role, row.name, row.script, row.needs, row.timeout, folders[row.folder]) for row in document.checks
    ]
    return GateChecks(
        runnable, [CheckResult(row.role, row.name, "untested", _HOLDS_SECRET) for row in document.withheld]
    )
