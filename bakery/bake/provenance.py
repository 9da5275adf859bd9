"""Writing an image's manifest: a draft before the bake, and the whole of it after the boot test."""

import os
import platform
from collections.abc import Sequence
from importlib import metadata

from bakery import aws
from bakery.bake import fingerprint
from bakery.bake.image_test import Report
from bakery.bake.plan import Step
from bakery.checks.model import CheckResult
from bakery.core import redact, times
from bakery.core.files import Json
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe
from bakery.registry.manifest import (
    CheckEntry,
    Client,
    Distribution,
    Draft,
    GitState,
    LockEntry,
    Manifest,
    RecipeFacts,
    ResolvedRecipe,
    SourceImage,
    Timings,
)

# By allow-list, since the environment at large holds secrets.
_CI_VARIABLES = ("CI", "GITHUB_REPOSITORY", "GITHUB_WORKFLOW", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_REF")


def shared_facts(recipe: Recipe, pins: Pins, inputs: dict[str, str], reason: str, git: GitState | None) -> Json:
    """The fields of `SharedFacts` but for the version and the name, with secrets masked."""
    system = recipe.system
    resolved = recipe.without_secrets()
    return {
        "recipe": recipe.name,
        "fingerprint": fingerprint.of_inputs(inputs),
        "os": system.name,
        "distribution": Distribution(id=system.release[0], version=system.release[1], packager=system.packager),
        "arch": recipe.target.arch,
        "reason": reason,
        "components": resolved["components"],
        "left_out": recipe.left_out,
        "resolved_recipe": ResolvedRecipe.model_validate(resolved),
        "lock": _lock_entry(pins),
        "git": git,
        "inputs": inputs,
    }


def recipe_facts(
    step: Step, version: str, base: BaseImage, parent: Manifest | None, git: GitState | None
) -> RecipeFacts:
    """What the recipe and the lock decide of an AMI."""
    recipe = step.recipe
    shared = shared_facts(recipe, step.pins, fingerprint.inputs(step.spec), step.reason, git)
    return RecipeFacts(
        **shared | {"fingerprint": step.fingerprint},
        version=version,
        name=f"{recipe.name}-{version}",
        ssh_user=recipe.system.ssh_user,
        own_kernel=recipe.own_kernel,
        base=SourceImage(ami_id=base.ami_id, name=base.name, owner=base.owner),
        parents=parent.lineage() if parent else [],
    )


def _lock_entry(pins: Pins) -> LockEntry:
    entry = {part: redact.entries(of_part) for part, of_part in pins.plain().items()}
    if pins.galaxy:  # these hold no secret, and a role is none for being called `acme.vault_token`
        entry["galaxy"] = pins.plain()["galaxy"]
    return LockEntry.model_validate(entry)


def client() -> Json:
    """The programs that run every bake, and the CI run if there is one."""
    return {
        "bakery": metadata.version("efa-bakery"),
        "ansible": metadata.version("ansible-core"),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "ci": {name: os.environ[name] for name in _CI_VARIABLES if name in os.environ},
    }


def draft(facts: RecipeFacts, cloud: aws.Cloud, packer_version: str) -> Draft:
    """The facts, with where, when, by whom and with what the bake starts."""
    return Draft(
        **facts.plain(),
        region=cloud.region,
        local=cloud.is_local,
        created=times.iso(),
        created_by=cloud.caller,
        client=Client(**client(), boto3=metadata.version("boto3"), packer=packer_version),
    )


def manifest(
    start: Draft, ami_id: str, report: Report, timings: Timings, cost: float | None, snapshot_bytes: int | None
) -> Manifest:
    """The manifest of an AMI that passed its boot test."""
    return Manifest(
        **start.plain(), **findings(report), timings=timings, cost=cost, snapshot_bytes=snapshot_bytes, ami_id=ami_id
    )


def findings(report: Report) -> Json:
    """The fields of a manifest that the image's test gives."""
    inventory = report.inventory
    return {
        "kernel": inventory.kernel,
        "packages": inventory.packages,
        "builder": inventory.builder,
        "observed": report.observed,
        "checks": check_entries(report.results),
    }


def check_entries(results: Sequence[CheckResult]) -> list[CheckEntry]:
    """The results as the manifest lists them."""
    return [
        CheckEntry(role=each.role, name=each.name, status=each.status, detail=each.detail, seconds=each.seconds)
        for each in results
    ]
