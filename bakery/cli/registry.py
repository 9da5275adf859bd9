"""Commands on images."""

import json
from typing import Annotated, Literal

import typer

from bakery.cli.app import Image, Yes, command, table, this
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.units import dollars

Recipe = Annotated[str, typer.Argument(help="A recipe's name.")]
Channel = Annotated[str, typer.Argument(help="A channel's name, such as stable.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why; it is recorded.")]


@command()
def images(
    recipe: Annotated[str | None, typer.Argument(help="Only this recipe's.")] = None,
    all: Annotated[bool, typer.Option("--all", help="Deprecated ones too.")] = False,
) -> None:
    """List the boot-tested images, by recipe and version."""
    from bakery.registry import images as registry
    from bakery.registry import pointers

    cloud = this.cloud()
    names: dict[str, list[str]] = {}
    for (_, channel), ami_id in sorted(pointers.listed(cloud, recipe).items()):
        names.setdefault(ami_id, []).append(channel)
    storage = registry.monthly_storage(cloud, recipe)
    rows: list[Json] = [
        image.summary()
        | {"channels": names.get(image.ami_id, []), "deprecated": image.deprecated, "monthly_cost": storage(image)}
        for image in registry.ready(cloud, recipe)
        if all or not image.deprecated or image.ami_id in names
    ]
    lines = (
        [r["recipe"], r["version"], r["ami_id"], r["created"], dollars(r["monthly_cost"]), ",".join(r["channels"])]
        for r in rows
    )
    this.show(rows, table(("recipe", "version", "ami", "created", "a month", "channels"), lines))


@command()
def show(image: Image, log: Annotated[bool, typer.Option("--log", help="Print the bake's log.")] = False) -> None:
    """Show an image's manifest: base, components, checks and times. --json adds every package."""
    from bakery.registry import describe, ledger, verdicts
    from bakery.registry import resolve as resolving
    from bakery.registry.record import folder

    record, manifest = resolving.manifest(this.cloud(), image)
    recipe, version = manifest["recipe"], manifest["version"]
    if log:
        text = record.text(f"{folder(recipe, version)}/build.log") or ""
        return this.show({"name": manifest["name"], "log": text}, text)
    pinned = ledger.read(record, recipe).pinned.get(version)
    shown = {"schema": 1, **manifest, "pinned": pinned, "verdicts": verdicts.read(record, recipe, version)}
    return this.show(shown, describe.text(shown))


@command()
def resolve(
    image: Image,
    format: Annotated[Literal["id", "name", "env", "regions"], typer.Option(help="What to print.")] = "id",
    owner: Annotated[str | None, typer.Option(metavar="ACCOUNT", help="The account that shares it.")] = None,
) -> None:
    """Print an image in the form that a launcher takes."""
    from bakery.registry import resolve as resolving

    cloud = this.cloud()
    found = resolving.resolve(cloud, image, owner)
    if format == "regions":
        regions = {found.region: found.ami_id} if owner else resolving.everywhere(cloud, found)
        return this.show(found.summary() | {"regions": regions}, json.dumps(regions, indent=2))
    forms = {"id": found.ami_id, "name": found.name, "env": resolving.launcher_variables(found)}
    return this.show(found.summary(), forms[format])


@command()
def promote(
    image: Image,
    channel: Channel,
    force: Annotated[bool, typer.Option("--force", help="Move stable without a passed gate; needs --reason.")] = False,
    reason: Reason = "",
) -> None:
    """Point a channel at an image, in every region that has a copy."""
    from bakery.registry import channels
    from bakery.registry import resolve as resolving

    moved = channels.promote(*resolving.at_home(this.cloud(), image), channel, reason, force)
    this.show(moved.summary(), str(moved))


@command()
def rollback(recipe: Recipe, channel: Channel, reason: Reason = "") -> None:
    """Return a channel to its previous image. Twice goes two steps back."""
    from bakery.registry import channels
    from bakery.registry.record import Record

    moved = channels.rollback(Record(this.cloud()), recipe, channel, reason)
    this.show(moved.summary(), str(moved))


@command()
def history(recipe: Recipe, channel: Annotated[str | None, typer.Argument(help="Only this one.")] = None) -> None:
    """List who moved a recipe's channels, when and why."""
    from bakery.registry import channels
    from bakery.registry.record import Record

    rows = channels.history(Record(this.cloud()), recipe, channel)
    lines = []
    for row in rows:
        action = f"{row['action']} (forced)" if row["forced"] else row["action"]
        lines.append([row["when"], row["channel"], action, row["version"], row["who"], row["reason"]])
    this.show(rows, table(("when", "channel", "action", "version", "who", "why"), lines))


@command()
def diff(
    old: Image, new: Image, format: Annotated[Literal["text", "markdown", "json"], typer.Option(help="How.")] = "text"
) -> None:
    """Show what changed between two images: base, kernel, components, recipe and packages."""
    from bakery.registry import diff as comparing
    from bakery.registry import resolve as resolving

    cloud = this.cloud()
    changes = comparing.compare(resolving.manifest(cloud, old)[1], resolving.manifest(cloud, new)[1])
    this.json |= format == "json"
    this.show(changes, comparing.markdown(changes) if format == "markdown" else comparing.text(changes))


@command()
def sbom(image: Image) -> None:
    """Print an image's bill of materials as CycloneDX JSON."""
    from bakery.audit.sbom import cyclonedx
    from bakery.registry import resolve as resolving

    this.json = True
    this.show(cyclonedx(resolving.manifest(this.cloud(), image)[1]), "")


@command()
def publish(
    image: Image,
    to_region: Annotated[list[str] | None, typer.Option(metavar="REGION", help="Copy it there; repeatable.")] = None,
    share: Annotated[
        list[str] | None, typer.Option(metavar="ACCOUNT", help="An account id or organisation's ARN; repeatable.")
    ] = None,
) -> None:
    """Copy an image to other regions, and share it with named accounts. Run it again to finish after a failure."""
    from bakery.registry import publish as publishing
    from bakery.registry import resolve as resolving

    cloud = this.cloud()
    regions, grantees = tuple(to_region or ()), tuple(share or ())
    if not (regions or grantees):
        regions, grantees = cloud.settings.publish_regions, cloud.settings.share_with
    if not (regions or grantees):
        raise BadInput("There is nowhere to publish to.", "Pass --to-region or --share, or set `publish_regions`.")
    result = publishing.publish(*resolving.at_home(cloud, image), regions, grantees)
    lines = ([region, ami_id, ", ".join(grantees)] for region, ami_id in result.regions.items())
    this.show(result.summary(), table(("region", "ami", "shared with"), lines))
    result.require_success()


@command()
def pin(image: Image, reason: Reason = "") -> None:
    """Protect an image from prune."""
    _set_pin(image, True, reason)


@command()
def unpin(image: Image) -> None:
    """Let prune take an image again."""
    _set_pin(image, False)


def _set_pin(image: str, pinned: bool, reason: str = "") -> None:
    from bakery.registry import channels
    from bakery.registry import resolve as resolving

    record, found = resolving.at_home(this.cloud(), image)
    channels.set_pin(record, found, pinned, reason)
    this.show(found.summary() | {"pinned": pinned}, f"{found.name} is {'pinned' if pinned else 'not pinned'}.")


@command()
def prune(
    recipe: Recipe,
    keep: Annotated[int | None, typer.Option(min=0, metavar="N", help="Keep the newest N.")] = None,
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Only those older, such as 30d.")] = None,
    include_shared: Annotated[bool, typer.Option("--include-shared", help="Shared images too.")] = False,
    deprecate: Annotated[bool, typer.Option("--deprecate", help="Hide them instead of deleting.")] = False,
    yes: Yes = False,
) -> None:
    """Remove a recipe's old images with their snapshots and copies, sparing all in use. Lists only, without --yes."""
    from bakery.core import progress, times
    from bakery.registry import prune as pruning
    from bakery.registry.record import Record

    if keep is None and older_than is None:
        raise BadInput("Nothing says which images to keep.", "Pass --keep N, --older-than AGE, or both.")
    before = times.iso(times.now() - times.parse_duration(older_than)) if older_than is not None else None
    policy = pruning.Policy(1 if keep is None else keep, before, include_shared, deprecate)
    rows = pruning.prune(Record(this.cloud()), recipe, policy, yes)
    lines = ([r["version"], r["ami_id"], r["action"], "; ".join(r["reasons"])] for r in rows)
    this.show(rows, table(("version", "ami", "action", "why"), lines))
    if not yes:
        progress.note("Nothing was changed; --yes does it.")


@command()
def sweep(
    run: Annotated[str | None, typer.Option(metavar="ID", help="All of this run, expired or not.")] = None,
    yes: Yes = False,
) -> None:
    """Remove the expired instances, keys, groups and unfinished images of killed runs. Lists only, without --yes."""
    from bakery.core import progress
    from bakery.registry import sweep as sweeping

    rows = sweeping.sweep(this.cloud(), run, yes)
    columns = ("kind", "id", "name", "run", "expires")
    this.show(rows, table(columns, ([row[c] for c in columns] for row in rows)) if rows else "Nothing to sweep.")
    if rows and not yes:
        progress.note("Nothing was changed; --yes removes these.")
