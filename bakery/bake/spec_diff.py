"""How the user's own roles, scripts and files differ between two stored BuildSpecs."""

import difflib
import posixpath
from collections.abc import Iterator
from typing import Literal

from bakery.bake.spec import BuildSpec
from bakery.bake.spec_record import StoredSpec
from bakery.core import redact
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.core.printable import printable
from bakery.registry.diff import FileChange

_ABSENT = "/dev/null"
# difflib can take minutes for a table of data with many more.
_MOST_LINES = 5000
_WHY_NO_TEXT = {"large": "too large to show", "binary": "binary, or not UTF-8"}
_WITHHELD = "its text is withheld, since it may hold a secret"


def changes(old: StoredSpec, new: StoredSpec, parent: str | None = None) -> list[FileChange]:
    """A change for each file that differs. `parent` is the recipe's name, if these are the specs of a parent."""
    before = _users_files(old.spec)
    after = _users_files(new.spec)
    found = []
    for name in sorted(before.keys() | after.keys()):
        earlier = before.get(name)
        later = after.get(name)
        if _state(earlier) == _state(later):
            continue
        reasons = [_why_no_text(earlier, old), _why_no_text(later, new)]
        if min(_line_count(earlier), _line_count(later)) > _MOST_LINES:
            reasons.append(_WHY_NO_TEXT["large"])
        patch = None
        notes = list(_notes(earlier, later))
        if _digest(earlier) != _digest(later):
            notes += dict.fromkeys(filter(None, reasons))
            if not any(reasons):  # the side that was kept may hold the same secret, without the sign of it
                patch = _patch(f"{parent}: {name}" if parent else name, earlier, later)
        if not patch and not notes:
            notes.append("only in what is masked" if earlier and later else "it is empty")
        found.append(FileChange(name, parent, _kind_of_change(earlier, later), patch, "; ".join(notes) or None))
    return found


def _users_trees(spec: BuildSpec) -> Iterator[tuple[str, FrozenTree]]:
    """Each tree under its name in a diff. A collection is stored as one digest, which the manifest shows too."""
    for role in spec.roles:
        if role.kind != "shipped":
            yield f"{'components' if role.kind == 'component' else 'roles'}/{role.name}", role.files
    for dependency in spec.dependencies:
        if dependency.kind != "collection":
            yield f"{'roles' if dependency.kind == 'role' else 'plugins'}/{dependency.name}", dependency.files
    for script in spec.scripts:
        yield f"scripts/{script.name}", (script.file,)
    for upload in spec.uploads:
        yield upload.destination, upload.files


def _users_files(spec: BuildSpec) -> dict[str, FrozenFile]:
    """The files and links by name. A folder shows through what is in it."""
    files = {}
    for top, tree in _users_trees(spec):
        for file in tree:
            if file.sha256 or file.link:
                files[top if file.name == "." else posixpath.join(top, file.name)] = file
    return files


def _state(file: FrozenFile | None) -> tuple[int, str | None, str | None] | None:
    """What counts of a file. Whether its text was kept does not."""
    return (file.mode, file.link, file.sha256) if file else None


def _digest(file: FrozenFile | None) -> str | None:
    return file.sha256 if file else None


def _line_count(file: FrozenFile | None) -> int:
    return file.content.count(b"\n") if file and file.content else 0


def _kind_of_change(old: FrozenFile | None, new: FrozenFile | None) -> Literal["added", "removed", "changed"]:
    if old is None:
        return "added"
    return "removed" if new is None else "changed"


def _why_no_text(file: FrozenFile | None, stored: StoredSpec) -> str | None:
    if file is None or file.sha256 is None or file.content is not None:
        return None
    return _WHY_NO_TEXT.get(stored.not_text.get(file.sha256, ""), _WITHHELD)


def _notes(old: FrozenFile | None, new: FrozenFile | None) -> Iterator[str]:
    """What differs beside the text."""
    if old and old.link:
        yield f"it was a link to {old.link}"
    if new and new.link:
        yield f"it is a link to {new.link}"
    if old and new and old.sha256 and new.sha256 and old.mode != new.mode:
        yield f"mode {old.mode:o} -> {new.mode:o}"


def _patch(name: str, old: FrozenFile | None, new: FrozenFile | None) -> str | None:
    title = printable(name)
    lines = difflib.unified_diff(_lines(old), _lines(new), title if old else _ABSENT, title if new else _ABSENT)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines) or None


def _lines(file: FrozenFile | None) -> list[str]:
    """The lines, which only LF ends. A secret that is known here, and was not at the bake, is masked while whole."""
    if file is None or file.content is None:
        return []
    *whole, last = redact.result(file.content.decode(errors="replace")).split("\n")
    lines = [f"{line}\n" for line in whole]
    return [*lines, last] if last else lines
