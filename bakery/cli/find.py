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
        typer.Argument(
            metavar="PACKAGE",
            help="A name with any range, such as openssl, 'libssl*' or 'urllib3<2'; or a CVE, GHSA or ALAS id.",
        ),
    ],
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Only this recipe's images.")] = None,
) -> None:
    """List the images that have a package or a vulnerability, with their channels and instances.

    Boots nothing. Exits 3 if the list may lack an image, or if an id needs a fresh database and there is none.
    """
    from bakery.audit.search import advisory_ids, census, packages

    if advisory_id := advisory_ids.parse(package):
        from bakery.audit.search import advisories

        counted = census.take(this.cloud(), recipe)
        answer = advisories.search(counted, advisory_id, this.settings())
    else:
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
    if unreadable := [image.name for image in census.searched if image.has_unreadable_files]:
        warnings.append(
            f"The inventory of {some_of(unreadable)} may lack packages, since the bake could not read some files. "
            f"`bakery show {unreadable[0]} --json` lists them."
        )
    if not census.images and not census.gaps:
        warnings.append(f"There is no image to search in {census.regions[0]}.")
    return [*warnings, *map(printable, answer.warnings), *census.gaps.messages()]


def _text(census: "Census", answer: "Answer") -> str:
    closing = "\n".join(map(printable, [_conclusion(census, answer), *answer.remarks]))
    if not answer.hits:
        return closing
    headings = ["recipe", "version", "channels", "instances", "package", "installed", "where"]
    if answer.hits[0].finding:
        headings += ["id", "severity", "fixed in"]
    return f"{table(headings, (_row(census, hit) for hit in answer.hits))}\n\n{closing}"


def _conclusion(census: "Census", answer: "Answer") -> str:
    found = len({id(hit.image) for hit in answer.hits})
    total = len(census.searched)
    searched = f"{total} image{'' if total == 1 else 's'} searched in {', '.join(census.regions)}"
    sentence = f"Found in {found} of {searched}." if found else f"Not found in the {searched}."
    if census.gaps:
        return f"{sentence} This answer is incomplete: see the warnings."
    if partial := sum(image.is_partial or image.has_unreadable_files for image in census.searched):
        return f"{sentence} The inventory of {partial} of them is partial, so it may be there unlisted."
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
    where = f"{item.where} ({item.folder})" if item.folder else item.where
    row: list[object] = [image.recipe, version, ",".join(channels), _instances(census, hit), package, installed, where]
    if hit.finding:
        row += [hit.finding.id, hit.finding.severity, hit.finding.fixed_in]
    return row


def _instances(census: "Census", hit: "Hit") -> str:
    parts = []
    for state in ("running", "stopped", "swapped out"):
        if count := hit.image.count(state):
            parts.append(f"{count} {state}")
    if not census.knows_instances:
        parts.append("?")
    return ", ".join(parts)
