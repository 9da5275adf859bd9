"""Commands on images."""

from typing import Annotated, Literal

import typer

from bakery.cli.app import Image, Yes, command, table, this
from bakery.core.errors import BadInput
from bakery.core.units import dollars

AnyImage = Annotated[
    str,
    typer.Argument(
        help="RECIPE, RECIPE:CHANNEL, RECIPE:VERSION, an AMI's name or id; or container:RECIPE, a reference or a .tar."
    ),
]
Recipe = Annotated[str, typer.Argument(help="A recipe's name.")]
Channel = Annotated[str, typer.Argument(help="A channel's name, such as stable.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why; it is recorded.")]


@command()
def images(
    recipe: Annotated[str | None, typer.Argument(help="Only this recipe's.")] = None,
    with_deprecated: Annotated[bool, typer.Option("--all", help="Deprecated ones too.")] = False,
) -> None:
    """List the boot-tested images, by recipe and version."""
    from bakery.registry import inventory

    listed = inventory.read(this.cloud(), recipe, with_deprecated)
    rows = [image.summary() for image in listed]
    lines = []
    for image in listed:
        channels = ",".join(image.channels)
        if image.resumed:
            channels = f"{channels} (resumed)".lstrip()
        lines.append([image.recipe, image.version, image.ami_id, image.created, dollars(image.monthly_cost), channels])
    this.show(rows, table(("recipe", "version", "ami", "created", "a month", "channels"), lines))


@command()
def show(image: AnyImage, log: Annotated[bool, typer.Option("--log", help="Print the bake's log.")] = False) -> None:
    """Show an image's manifest: base, components, checks and times. --json adds every package."""
    from bakery.audit import containers
    from bakery.registry import details

    if log:
        if containers.is_container(image):
            folder = this.settings().home / "logs/containers"
            raise BadInput("A container holds no log.", f"Those of this machine's bakes are in {folder}.")
        name, text = details.find_log(this.cloud(), image)
        this.show({"name": name, "log": text}, text)
        return
    found = containers.find(image, this.cloud, this.settings())
    if isinstance(found, details.ManifestLookup):
        shown = details.ImageDetails.read(found)
        this.show(shown.summary(), shown.text())
    else:
        this.show({"schema": 1, **found.plain()}, details.of_container(found))


@command()
def resolve(
    image: Image,
    form: Annotated[Literal["id", "name", "env", "regions"], typer.Option("--format", help="What to print.")] = "id",
    owner: Annotated[str | None, typer.Option(metavar="ACCOUNT", help="The account that shares it.")] = None,
) -> None:
    """Print an image in the form that a launcher takes."""
    from bakery.export import launchers
    from bakery.registry.resolve import resolve as find_image

    cloud = this.cloud()
    rendering = launchers.render(cloud, find_image(cloud, image, owner), form, shared=bool(owner))
    this.show(rendering.data, rendering.text)


@command()
def promote(
    image: Image,
    channel: Channel,
    force: Annotated[bool, typer.Option("--force", help="Move stable without a passed gate; needs --reason.")] = False,
    reason: Reason = "",
) -> None:
    """Point a channel at an image, in every region that has a copy."""
    from bakery.api import releases

    moved = releases.promote(image, channel, force=force, reason=reason, **this.flags)
    this.show(moved.summary(), str(moved))


@command()
def rollback(recipe: Recipe, channel: Channel, reason: Reason = "") -> None:
    """Return a channel to its previous image, passing over those that are gone or have failed their gate."""
    from bakery.api import releases

    moved = releases.rollback(recipe, channel, reason=reason, **this.flags)
    this.show(moved.summary(), str(moved))


@command()
def history(recipe: Recipe, channel: Annotated[str | None, typer.Argument(help="Only this one.")] = None) -> None:
    """List who moved a recipe's channels, when and why."""
    from bakery.registry import channels
    from bakery.registry.bake_reasons import in_hindsight
    from bakery.registry.record import Record

    rows = channels.history(Record(this.cloud()), recipe, channel)
    lines = []
    for row in rows:
        move = row.move
        action = f"{move.action} (forced)" if move.forced else move.action
        lines.append([move.when, row.channel, action, move.version, move.who, in_hindsight(move.reason)])
    this.show([row.summary() for row in rows], table(("when", "channel", "action", "version", "who", "why"), lines))


@command()
def diff(
    old: AnyImage,
    new: AnyImage,
    form: Annotated[
        Literal["text", "markdown", "json"], typer.Option("--format", help="The output's format.")
    ] = "text",
) -> None:
    """Show what changed between two images: commits, base, components, recipe, the text of your files, packages."""
    from bakery.audit import containers
    from bakery.bake import image_diff
    from bakery.registry.details import ManifestLookup

    before = containers.find(old, this.cloud, this.settings())
    after = containers.find(new, this.cloud, this.settings())
    if isinstance(before, ManifestLookup) and isinstance(after, ManifestLookup):
        changes = image_diff.compare(before.record, before.manifest, after.record, after.manifest)
    else:
        changes = image_diff.compare_with_container(containers.manifest_in(before), containers.manifest_in(after))
    if form == "json":
        this.json = True
    this.show(changes.summary(), changes.markdown() if form == "markdown" else changes.text())


@command()
def sbom(image: AnyImage) -> None:
    """Print an image's bill of materials as CycloneDX JSON."""
    from bakery.audit import containers, contents
    from bakery.audit.sbom import cyclonedx
    from bakery.core import progress

    this.json = True
    manifest = containers.manifest_in(containers.find(image, this.cloud, this.settings()))
    document = cyclonedx(manifest)
    for warning in filter(None, [contents.partial_warning(manifest), contents.unreadable_warning(manifest)]):
        progress.warn(warning)
    this.show(document, "")


@command()
def publish(
    image: Image,
    to_region: Annotated[list[str] | None, typer.Option(metavar="REGION", help="Copy it there; repeatable.")] = None,
    share: Annotated[
        list[str] | None, typer.Option(metavar="ACCOUNT", help="An account id or organisation's ARN; repeatable.")
    ] = None,
) -> None:
    """Copy an image to other regions, and share it with named accounts. Run it again to finish after a failure."""
    from bakery.registry.publish import publish as publish_image
    from bakery.registry.resolve import at_home

    cloud = this.cloud()
    regions = tuple(to_region or ())
    grantees = tuple(share or ())
    if not (regions or grantees):
        regions = cloud.settings.publish_regions
        grantees = cloud.settings.share_with
    if not (regions or grantees):
        raise BadInput("There is nowhere to publish to.", "Pass --to-region or --share, or set `publish_regions`.")
    record, original = at_home(cloud, image)
    publication = publish_image(record, original, regions, grantees)
    lines = [[region, ami_id, ", ".join(grantees)] for region, ami_id in publication.regions.items()]
    this.show(publication.summary(), table(("region", "ami", "shared with"), lines))
    publication.require_success()


@command()
def pin(image: Image, reason: Reason = "") -> None:
    """Protect an image from prune."""
    from bakery.registry import protection
    from bakery.registry.resolve import at_home

    record, original = at_home(this.cloud(), image)
    protection.protect(record, original, reason)
    this.show(original.summary() | {"pinned": True}, f"{original.name} is pinned.")


@command()
def unpin(image: Image) -> None:
    """Let prune take an image again."""
    from bakery.registry import protection
    from bakery.registry.resolve import at_home

    record, original = at_home(this.cloud(), image)
    protection.unprotect(record, original)
    this.show(original.summary() | {"pinned": False}, f"{original.name} is not pinned.")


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
    from bakery.registry.prune import prune as prune_recipe
    from bakery.registry.record import Record
    from bakery.registry.retention import Policy

    if keep is None and older_than is None:
        raise BadInput("Nothing says which images to keep.", "Pass --keep N, --older-than AGE, or both.")
    before = None
    if older_than is not None:
        before = times.iso(times.now() - times.parse_duration(older_than))
    policy = Policy(1 if keep is None else keep, before, include_shared, deprecate)
    rows = prune_recipe(Record(this.cloud()), recipe, policy, yes)
    lines = [[row.image.version, row.image.ami_id, row.action, "; ".join(row.reasons)] for row in rows]
    this.show([row.summary() for row in rows], table(("version", "ami", "action", "why"), lines))
    if not yes:
        progress.note("Nothing was changed; --yes does it.")


@command()
def sweep(
    run: Annotated[str | None, typer.Option(metavar="ID", help="All of this run, expired or not.")] = None,
    yes: Yes = False,
) -> None:
    """Remove the expired instances, keys, groups and unfinished images of killed runs. Lists only, without --yes."""
    from bakery.core import progress
    from bakery.registry.sweep import sweep as sweep_account

    rows = [row.summary() for row in sweep_account(this.cloud(), run, yes)]
    columns = ("kind", "id", "name", "run", "expires")
    lines = [[row[column] for column in columns] for row in rows]
    this.show(rows, table(columns, lines) if rows else "Nothing to sweep.")
    if rows and not yes:
        progress.note("Nothing was changed; --yes removes these.")
