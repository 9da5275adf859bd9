"""The command `find`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bakery.cli.app import command, table, this
from bakery.core import progress
from bakery.core.printable import printable

if TYPE_CHECKING:
    from bakery.audit.search.census import Census
    from bakery.audit.search.hits import Answer, Hit

_COULD_NOT_BE_TESTED = 3


@command()
def find(
    package: Annotated[
        list[str],
        typer.Argument(metavar="PACKAGE", help="A name such as openssl or 'libssl*', with any range: 'urllib3<2'."),
    ],
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Only this recipe's images.")] = None,
) -> None:
    """List the images that have a package, with their channels and instances.

    Boots nothing. Exits 3 if something could not be read, so that the list may lack an image.
    """
    from bakery.audit.search import census, packages

    query = packages.parse(package)
    counted = census.take(this.cloud(), recipe)
    answer = packages.search(counted, query)
    if this.json:
        this.show([hit.summary(counted) for hit in answer.hits], "")
    else:
        this.show(None, _text(counted, answer))
    for warning in _warnings(counted, answer):
        progress.warn(warning)
    if counted.gaps:
        raise typer.Exit(_COULD_NOT_BE_TESTED)


def _warnings(census: "Census", answer: "Answer") -> list[str]:
    from bakery.audit.search.gaps import some_of

    warnings = []
    if partial := [image.name for image in census.searched if image.is_partial]:
        warnings.append(
            f"The inventory of {some_of(partial)} is partial: an older bakery left out the names of source packages, "
            "and Python packages outside conda's environments."
        )
    if not all(hit.compared for hit in answer.hits):
        warnings.append("Some versions cannot be compared with the range. They are listed, and marked as such.")
    if not census.images and not census.gaps:
        warnings.append(f"There is no image to search in {census.regions[0]}.")
    return warnings + census.gaps.messages()


def _text(census: "Census", answer: "Answer") -> str:
    closing = "\n".join(map(printable, [_conclusion(census, answer), *answer.remarks]))
    if not answer.hits:
        return closing
    headings = ["recipe", "version", "channels", "instances", "package", "installed", "where"]
    return f"{table(headings, (_row(census, hit) for hit in answer.hits))}\n\n{closing}"


def _conclusion(census: "Census", answer: "Answer") -> str:
    found = len({id(hit.image) for hit in answer.hits})
    total = len(census.searched)
    searched = f"{total} image{'' if total == 1 else 's'} searched in {', '.join(census.regions)}"
    sentence = f"Found in {found} of {searched}." if found else f"Not found in the {searched}."
    if census.gaps:
        return f"{sentence} This answer is incomplete: not everything could be read."
    if partial := sum(image.is_partial for image in census.searched):
        return f"{sentence} It may be missing from the partial inventory of {partial} of them."
    return sentence


def _row(census: "Census", hit: "Hit") -> list[object]:
    image = hit.image
    item = hit.item
    version = image.version if image.state == "available" else f"{image.version} ({image.state})"
    channels = sorted(image.channels)
    if not census.knows_channels:
        channels.append("?")
    package = item.name
    if owner := item.system_package or item.conda_package:
        package += f" (part of {owner})"
    elif item.source and item.source != item.name:
        package += f" (source {item.source})"
    installed = item.version if hit.compared else f"{item.version or 'unknown'} (cannot be compared)"
    return [image.recipe, version, ",".join(channels), _instances(census, hit), package, installed, item.where]


def _instances(census: "Census", hit: "Hit") -> str:
    parts = []
    for state in ("running", "stopped", "swapped out"):
        if count := hit.image.count(state):
            parts.append(f"{count} {state}")
    if not census.knows_instances:
        parts.append("?")
    return ", ".join(parts)
