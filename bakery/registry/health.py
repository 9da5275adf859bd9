"""What is wrong with a region's channels and ledgers, for `doctor` and `images`. It changes nothing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from bakery import aws
from bakery.aws import lag
from bakery.core import progress
from bakery.core.errors import BakeryError, Damaged
from bakery.registry import bisections, channels, claims, copies, ledger, listing, pointers, verdicts
from bakery.registry.images import Image
from bakery.registry.ledger import Move
from bakery.registry.record import Record, manifest_key


def warn_of_dangling(cloud: aws.Cloud, pointed: Mapping[tuple[str, str], str], images: Iterable[Image]) -> None:
    """Warn of each channel, as `pointers.listed` gives them, whose AMI is none of these images."""
    listed = {image.ami_id for image in images}
    for (recipe, channel), ami_id in sorted(pointed.items()):
        if ami_id not in listed and not _exists(cloud, ami_id):
            fault = _dangling(recipe, channel, ami_id, cloud.region)
            progress.warn(f"{fault.message} {fault.remedy}")


def faults(record: Record) -> dict[str, list[BakeryError]]:
    """The faults of each recipe that this region knows. One that cannot be read does not stop the others."""
    cloud = record.cloud
    baked_here = {image.recipe for image in listing.ready(cloud) if image.home == cloud.region}
    baked_here |= {key.split("/")[1] for key in record.keys("recipes/") if key.endswith("/ledger.json")}
    found: dict[str, list[BakeryError]] = {}
    for recipe in sorted(baked_here | {recipe for recipe, _ in pointers.listed(cloud)}):
        found[recipe] = []
        try:
            for fault in _of_recipe(record, recipe) if recipe in baked_here else _of_parameters(cloud, recipe):
                found[recipe].append(fault)
        except aws.FAILURES as error:
            found[recipe].append(aws.explain(error))
    return found


def look_alikes(cloud: aws.Cloud) -> list[BakeryError]:
    """The channels that launchers can read and could take for `stable`."""
    found = []
    for recipe, channel in sorted(pointers.listed(cloud)):
        if channels.is_look_alike(channel):
            name = pointers.parameter(recipe, channel)
            remedy = f"Point its launchers at {pointers.parameter(recipe, pointers.STABLE)}, and then delete {name}."
            found.append(BakeryError(channels.unguarded(recipe, channel), remedy))
    return found


def _of_recipe(record: Record, recipe: str) -> Iterator[BakeryError]:
    yield from of_channels(record, recipe)
    # Reading is the check: either stops a prune if it is damaged.
    copies.read(record, recipe)
    claims.read(record, recipe)
    yield from _of_images(record, recipe)


def _of_images(record: Record, recipe: str) -> Iterator[BakeryError]:
    """The damaged manifests, verdicts and bisections of the newest image and of each channel's."""
    versions = {target.version for target in ledger.read(record, recipe).targets().values()}
    baked_here = [image for image in listing.ready(record.cloud, recipe) if image.home == record.cloud.region]
    if baked_here:
        versions.add(baked_here[-1].version)
    for version in sorted(versions):
        try:
            if record.text(manifest_key(recipe, version)) is not None:
                record.manifest(recipe, version)
            verdicts.read(record, recipe, version)
            bisections.read(record, recipe, version)
        except Damaged as damage:
            yield damage


def of_channels(record: Record, recipe: str) -> Iterator[BakeryError]:
    """Where the recipe's parameters disagree with its ledger, or name an image that is gone."""
    home = record.cloud
    # Before the ledger, which a move changes first.
    parameters = {channel: ami_id for (_, channel), ami_id in pointers.listed(home, recipe).items()}
    current = ledger.read_whole(record, recipe).ledger
    targets = current.targets()
    for channel in targets.keys() - parameters.keys():
        if channels.is_look_alike(channel):  # retired, as `look_alikes` advises
            del targets[channel]
    for channel, target in targets.items():
        if not _exists(home, target.ami_id):
            yield _dangling(recipe, channel, target.ami_id, home.region)
        elif parameters.get(channel) != target.ami_id:
            yield _astray(recipe, channel, target, parameters.get(channel), home.region)
    for channel in sorted(parameters.keys() - targets.keys()):
        cause = f"{pointers.parameter(recipe, channel)} is {parameters[channel]}, but the ledger has no such channel."
        yield BakeryError(cause, f"Delete the parameter, or run `bakery promote IMAGE {channel}`.")
    for region in current.regions:
        yield from _of_copies(record, recipe, targets, region)


def _of_copies(record: Record, recipe: str, targets: Mapping[str, Move], region: str) -> Iterator[BakeryError]:
    """A region without a copy of a channel's version rightly keeps the image that it had."""
    cloud = record.cloud.in_region(region)
    parameters = pointers.listed(cloud, recipe)
    for channel, target in targets.items():
        ami_id = parameters.get((recipe, channel))
        copy = listing.copy_of(cloud, recipe, target.version, record.cloud.region)
        if copy and ami_id != copy.ami_id:
            yield _astray(recipe, channel, target, ami_id, region)
        elif ami_id and not _exists(cloud, ami_id):
            remedy = f"`bakery publish {recipe}:{target.version} --to-region {region}` mends it."
            yield BakeryError(_dangling(recipe, channel, ami_id, region).message, remedy)


def _of_parameters(cloud: aws.Cloud, recipe: str) -> Iterator[BakeryError]:
    """For a recipe whose ledger is in another region, or of which only parameters are left."""
    for (_, channel), ami_id in pointers.listed(cloud, recipe).items():
        if not _exists(cloud, ami_id):
            yield _dangling(recipe, channel, ami_id, cloud.region)


def _exists(cloud: aws.Cloud, ami_id: str) -> bool:
    return lag.until(cloud, partial(listing.by_id, cloud, ami_id), expected=False) is not None


def _dangling(recipe: str, channel: str, ami_id: str, region: str) -> BakeryError:
    cause = f"{recipe}:{channel} is dangling: it points at {ami_id}, which is no available image in {region}."
    return BakeryError(cause, f"Run `bakery rollback {recipe} {channel}`, or `bakery promote IMAGE {channel}`.")


def _astray(recipe: str, channel: str, target: Move, ami_id: str | None, region: str) -> BakeryError:
    state = f"is {ami_id}" if ami_id else "is gone"
    name = pointers.parameter(recipe, channel)
    cause = f"The ledger has {recipe}:{channel} at {target.version}, but its parameter {name} in {region} {state}."
    return BakeryError(cause, f"`bakery promote {recipe}:{target.version} {channel}` writes the parameter again.")
