"""The versions that a bisection searches: its two ends, and the recipe's line of images between them."""

import re
from dataclasses import dataclass

from bakery import aws
from bakery.core.errors import BadInput, BakeryError
from bakery.registry import ledger, listing, pointers, resolve
from bakery.registry.bisections import LeftOut
from bakery.registry.images import VERSION, Image, order
from bakery.registry.pointers import LATEST, STABLE
from bakery.registry.record import Record, manifest_key


@dataclass(frozen=True)
class Span:
    """Images of one recipe, oldest first. The first is said to be good, and the last to be bad."""

    record: Record
    images: list[Image]
    left_out: list[LeftOut]

    @property
    def good(self) -> Image:
        return self.images[0]

    @property
    def bad(self) -> Image:
        return self.images[-1]

    def left_out_between(self, older: Image, newer: Image) -> list[LeftOut]:
        return [each for each in self.left_out if _is_between(each.version, older, newer)]


def find(cloud: aws.Cloud, good_spelling: str, bad_spelling: str) -> Span:
    """The span between two spellings of IMAGE."""
    record = Record(cloud)
    record.exists()  # trouble with the account must not pass for a wrong argument
    good = _end(cloud, "GOOD", good_spelling)
    bad = _end(cloud, "BAD", bad_spelling)
    _require_a_line(good, bad)
    if good.home != cloud.region:
        record = Record(cloud.in_region(good.home))

    existing = {image.version: image for image in listing.ready(cloud, good.recipe) if image.home == good.home}
    were_latest = {move.version for move in ledger.read(record, good.recipe).channels.get(LATEST, [])}
    # Whoever names an image of `build --set` as an end is searching among such experiments.
    line = were_latest if {good.version, bad.version} <= were_latest else None
    between = []
    left_out = []
    for version in sorted(existing.keys() | _recorded(record, good.recipe), key=order):
        if not _is_between(version, good, bad):
            continue
        if version not in existing:
            reason = "it was pruned" if good.home == cloud.region else f"it has no copy in {cloud.region}"
            left_out.append(LeftOut(version=version, reason=reason))
        elif why := _why_aside(existing[version], good, line):
            left_out.append(LeftOut(version=version, reason=why))
        else:
            between.append(existing[version])
    return Span(record, [good, *between, bad], left_out)


def _end(cloud: aws.Cloud, which: str, spelling: str) -> Image:
    try:
        return resolve.resolve(cloud, spelling)
    except BadInput:
        raise
    except BakeryError as error:
        channels = {LATEST, STABLE} | {channel for _, channel in pointers.listed(cloud)}
        if spelling in channels or re.fullmatch(VERSION, spelling):
            kind = "channel" if spelling in channels else "version"
            raise BadInput(f"{which} is only a {kind}, {spelling}.", f"Write RECIPE:{spelling}.") from None
        recipe, label = resolve.split(spelling)
        if Record(cloud).text(manifest_key(recipe, label)) is not None:
            raise BadInput(f"{which}, {recipe}:{label}, was pruned, so it cannot be tried.", error.remedy) from None
        raise BadInput(error.message, error.remedy) from None


def _require_a_line(good: Image, bad: Image) -> None:
    if good.recipe != bad.recipe:
        cause = f"{good.name} and {bad.name} are of different recipes."
        raise BadInput(cause, "Give two versions of one recipe. `bakery diff` compares any two images.")
    if good.home != bad.home:
        cause = f"{good.name} was baked in {good.home} and {bad.name} in {bad.home}, so their versions have no order."
        raise BadInput(cause, "Give two images that one region baked.")
    if good.version == bad.version:
        cause = f"GOOD and BAD are the same image, {good.name}."
        raise BadInput(cause, f"`bakery images {good.recipe}` lists the versions.")
    if order(good.version) > order(bad.version):
        cause = f"GOOD, {good.version}, is newer than BAD, {bad.version}."
        raise BadInput(cause, f"The older one comes first: `bakery bisect {bad.name} {good.name}`.")
    if good.raw["Architecture"] != bad.raw["Architecture"]:
        cause = f"{good.name} is {good.raw['Architecture']} and {bad.name} is {bad.raw['Architecture']}."
        raise BadInput(cause, "No node can run both. Give two images of one architecture.")


def _recorded(record: Record, recipe: str) -> set[str]:
    """The versions that have a manifest, which outlives its image."""
    keys = record.keys(f"images/{recipe}/")
    return {found[1] for key in keys if (found := re.fullmatch(rf"images/[^/]+/({VERSION})/manifest\.json", key))}


def _is_between(version: str, older: Image, newer: Image) -> bool:
    return order(older.version) < order(version) < order(newer.version)


def _why_aside(image: Image, good: Image, line: set[str] | None) -> str | None:
    """Why an image is no step from GOOD to BAD. A fault that only it has would lead the search astray."""
    if image.resumed:
        return "`build --resume` made it"
    if line is not None and image.version not in line:
        return "it was never latest, as with `build --set`"
    if image.raw["Architecture"] != good.raw["Architecture"]:
        return f"it is {image.raw['Architecture']}"
    return None
