"""The manifest of a bake, and its run in W&B."""

import os
import platform
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from bakery import tracking
from bakery.bake.plan import Step
from bakery.checks.model import Result
from bakery.core import files, process, redact
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.recipe.model import portable
from bakery.registry.manifest import RecipeFacts

_CI_VARIABLES = ("CI", "GITHUB_REPOSITORY", "GITHUB_WORKFLOW", "GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_REF")


def git_state(recipe_file: Path) -> Json | None:
    """Of the recipe's repository, or for a shipped recipe the project's."""
    for folder in (recipe_file.parent, Path.cwd()):
        with suppress(BakeryError):
            git: list[str | Path] = ["git", "-C", folder]
            if folder != Path.cwd() and process.run([*git, "check-ignore", "-q", "."], check=False).returncode == 0:
                continue
            commit = process.run([*git, "rev-parse", "HEAD"]).stdout.strip()
            return {"commit": commit, "dirty": bool(process.run([*git, "status", "--porcelain"]).stdout)}
    return None


def client(packer_version: str) -> Json:
    """By allow-list: the environment at large holds secrets."""
    return {
        "bakery": metadata.version("efa-bakery"),
        "ansible": metadata.version("ansible-core"),
        "boto3": metadata.version("boto3"),
        "packer": packer_version,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "ci": {name: os.environ[name] for name in _CI_VARIABLES if name in os.environ},
    }


def opening(step: Step, version: str, parent: Json | None, **facts: object) -> Json:
    """What is known before the bake. `parent` is the parent image's manifest."""
    recipe = step.recipe
    lineage = ("recipe", "version", "ami_id", "resolved_recipe", "lock", "base", "inputs")
    return {
        "recipe": recipe.name,
        "version": version,
        "name": f"{recipe.name}-{version}",
        "fingerprint": step.fingerprint,
        "ssh_user": recipe.system.ssh_user,
        "os": recipe.system.name,
        "arch": recipe.target.arch,
        "reason": step.reason,
        "components": redact.data(portable(recipe.components)),
        "left_out": recipe.left_out,
        "own_kernel": recipe.own_kernel,
        "resolved_recipe": redact.data(recipe.resolved()),
        "lock": redact.data(step.pins.plain()),
        "base": step.base and {key: getattr(step.base, key) for key in ("ami_id", "name", "owner")},
        "parents": [*parent["parents"], {key: parent[key] for key in lineage}] if parent else [],
        "git": git_state(recipe.path),
        "inputs": step.inputs,
        **facts,
    }


def checked(results: list[Result]) -> Json:
    rows = [asdict(result) for result in results]
    return {"observed": {key: value for row in rows for key, value in row.pop("recorded").items()}, "checks": rows}


def as_run(manifest: Json, log: str, error: str | None) -> tracking.Run:
    parent = manifest["parents"][-1] if manifest["parents"] else None
    parent_name = parent and f"{parent['recipe']}:{parent['version']}"
    keys = ("recipe", "version", "fingerprint", "os", "arch", "base", "resolved_recipe", "client", "builder")
    checks, timings = manifest.get("checks", []), manifest["timings"]
    config = {key: manifest.get(key) for key in (*keys, "ami_id", "region", "local")} | {
        "instance_type": manifest["resolved_recipe"]["builder"]["instance_type"],
        "versions": RecipeFacts.model_validate(manifest).component_versions(),
        "git_commit": manifest["git"] and manifest["git"]["commit"],
        "parent": parent_name,
    }
    summary = {
        "status": "failed" if error else "ready",
        "error": error,
        "cost_usd": manifest["cost"],
        **{f"seconds/{stage}": seconds for stage, seconds in timings.items() if stage != "roles"},
        **{f"role_seconds/{role}": seconds for role, seconds in timings.get("roles", {}).items()},
        **{f"checks/{s}": sum(check["status"] == s for check in checks) for s in ("passed", "failed", "untested")},
    }
    artifact = {
        "name": manifest["recipe"],
        "type": "ami",
        "aliases": [manifest["version"]],
        "metadata": {
            **{key: config[key] for key in ("ami_id", "region", "fingerprint", "parent")},
            "parent_ami_id": parent and parent["ami_id"],
        },
        "texts": {"manifest.json": files.dump_versioned(manifest)},
    }
    return tracking.Run(
        job_type="bake",
        name=manifest["name"],
        group=manifest["recipe"],
        config=config,
        summary=summary,
        tables={"checks": checks},
        texts={"build.log": log},
        artifact=None if error else artifact,
        failed=bool(error),
    )
