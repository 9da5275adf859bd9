"""Writing an image's manifest: a draft before the bake, and the whole of it after the boot test."""

import os
import platform
from collections.abc import Sequence
from importlib import metadata

from bakery import aws
from bakery.bake import fingerprint
from bakery.bake.plan import Step
from bakery.checks.model import CheckResult
from bakery.core import redact, times
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock.lockfile import Pins
from bakery.registry.manifest import (
    CheckEntry,
    Client,
    Distribution,
    Draft,
    GitState,
    Inventory,
    LockEntry,
    Manifest,
    RecipeFacts,
    ResolvedRecipe,
    SourceImage,
    Timings,
)

# By allow-list, since the environment at large holds secrets.
_CI_VARIABLES = ("CI", "GITHUB_REPOSITORY", "GITHUB_WORKFLOW", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_REF")


def recipe_facts(
    step: Step, version: str, base: BaseImage, parent: Manifest | None, git: GitState | None
) -> RecipeFacts:
    """What the recipe and the lock decide, with secrets masked."""
    recipe = step.recipe
    system = recipe.system
    resolved = recipe.without_secrets()
    return RecipeFacts(
        recipe=recipe.name,
        version=version,
        name=f"{recipe.name}-{version}",
        fingerprint=step.fingerprint,
        ssh_user=system.ssh_user,
        os=system.name,
        distribution=Distribution(id=system.release[0], version=system.release[1], packager=system.packager),
        arch=recipe.target.arch,
        reason=step.reason,
        components=resolved["components"],
        left_out=recipe.left_out,
        own_kernel=recipe.own_kernel,
        resolved_recipe=ResolvedRecipe.model_validate(resolved),
        lock=_lock_entry(step.pins),
        base=SourceImage(ami_id=base.ami_id, name=base.name, owner=base.owner),
        parents=parent.lineage() if parent else [],
        git=git,
        inputs=fingerprint.inputs(step.spec),
    )


def _lock_entry(pins: Pins) -> LockEntry:
    entry = {part: redact.entries(of_part) for part, of_part in pins.plain().items()}
    if pins.galaxy:  # these hold no secret, and a role is none for being called `acme.vault_token`
        entry["galaxy"] = pins.plain()["galaxy"]
    return LockEntry.model_validate(entry)


def draft(facts: RecipeFacts, cloud: aws.Cloud, packer_version: str) -> Draft:
    """The facts, with where, when, by whom and with what the bake starts."""
    client = Client(
        bakery=metadata.version("efa-bakery"),
        ansible=metadata.version("ansible-core"),
        boto3=metadata.version("boto3"),
        packer=packer_version,
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
        ci={name: os.environ[name] for name in _CI_VARIABLES if name in os.environ},
    )
    return Draft(
        **facts.plain(),
        region=cloud.region,
        local=cloud.is_local,
        created=times.iso(),
        created_by=cloud.caller,
        client=client,
    )


def manifest(
    start: Draft,
    ami_id: str,
    inventory: Inventory,
    results: Sequence[CheckResult],
    timings: Timings,
    cost: float | None,
) -> Manifest:
    """The manifest of an image that passed its boot test."""
    return Manifest(
        **start.plain(),
        kernel=inventory.kernel,
        packages=inventory.packages,
        builder=inventory.builder,
        observed={key: value for result in results for key, value in result.recorded.items()},
        checks=check_entries(results),
        timings=timings,
        cost=cost,
        ami_id=ami_id,
    )


def check_entries(results: Sequence[CheckResult]) -> list[CheckEntry]:
    """The results as the manifest lists them."""
    return [
        CheckEntry(role=each.role, name=each.name, status=each.status, detail=each.detail, seconds=each.seconds)
        for each in results
    ]
