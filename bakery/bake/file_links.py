"""Links among a recipe's `files`. They reach the image as links, without what they lead to."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from bakery.bake.freeze import placed_files
from bakery.catalog import role_files
from bakery.core import trees
from bakery.recipe.model import Recipe
from bakery.recipe.rule_check import Finding

# A link into these, such as one that masks a unit, can only be meant for the running instance.
_NEVER_CONTENT = ("/dev/", "/proc/", "/sys/", "/run/")


def findings(recipe: Recipe) -> Iterator[Finding]:
    """A finding for each link that leads to nothing that `files` put on the image."""
    on_the_image = [pair for link in recipe.chain for pair in placed_files(link)]
    for destination, source in placed_files(recipe):
        for entry in trees.walk(source, follow=False):
            if entry.link is None:
                continue
            there = posixpath.normpath(posixpath.join(destination, posixpath.dirname(entry.name), entry.link))
            stays_inside = not entry.link.startswith("/") and PurePosixPath(there).is_relative_to(destination)
            if not (stays_inside or there.startswith(_NEVER_CONTENT) or _is_placed(there, on_the_image)):
                yield _finding(recipe, source, entry.path, entry.link, there)


def _is_placed(path: str, on_the_image: Sequence[tuple[str, Path]]) -> bool:
    wanted = PurePosixPath(path)
    for destination, source in on_the_image:
        if wanted.is_relative_to(destination) and os.path.lexists(source / wanted.relative_to(destination)):
            return True
        if PurePosixPath(destination).is_relative_to(wanted):  # a folder that is made on the way
            return True
    return False


def _finding(recipe: Recipe, source: Path, link: Path, target: str, there: str) -> Finding:
    start = f"{role_files.shown(link)} is a link to {target}, outside what `files` copies"
    if _is_meant_for_this_machine(recipe, source, link, target):
        remedy = f"Put the file itself there, or add it to `files` as {there}."
        return Finding("inputs", "error", f"{start}, so on the image it would lead nowhere.", remedy)
    remedy = f"If the image has no {there} of its own, add it to `files`."
    return Finding("inputs", "warning", f"{start}. The image gets the link, and not what it leads to here.", remedy)


def _is_meant_for_this_machine(recipe: Recipe, source: Path, link: Path, target: str) -> bool:
    """Whether a link leads to a file of the user's, and not to one that the image has too, such as /bin/sh."""
    if not os.path.exists(link):
        return False
    here = Path(os.path.normpath(link.parent.resolve() / target))
    # A project may lie in a top folder such as /opt, of which the image has its own.
    projects = [folder.resolve() for folder in (Path.cwd(), recipe.path.parent, source)]
    if any(here.is_relative_to(folder) for folder in projects if len(folder.parts) > 2):
        return True
    climbs_to_the_root = here == Path(os.path.normpath(f"/{target}"))
    return not target.startswith("/") and not climbs_to_the_root
