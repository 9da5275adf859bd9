"""The fingerprint: a digest of all that shapes an image, and of nothing else."""

from collections.abc import Mapping
from typing import Any

from bakery.bake import roles
from bakery.core import assets, trees
from bakery.recipe import role_order
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe, portable


def inputs(recipe: Recipe, pins: Pins, base: str, kms_key: str | None) -> dict[str, str]:
    """A digest for each part, named so that a plan can say which one changed."""
    spec, builder, written = recipe.spec, recipe.spec.builder, portable(recipe.own)
    for env in written.get("conda", {}).get("envs", {}).values():
        env.pop("requirements", None)  # its pins count, not its name
    parts: dict[str, Any] = {
        "base image": base,
        "system": [recipe.system.name, recipe.target.arch],
        "targets": sorted(set(recipe.target.names)),
        "disk": [recipe.disk_gib, builder.disk_type, builder.disk_iops, builder.disk_throughput, kms_key],
        "playbook": trees.digest(assets.ANSIBLE / "bake.yml"),
        "vars": spec.vars,
        "order of your roles": [role.name for role in spec.roles],
    }
    parts |= {f"your role {role.name}": trees.digest(role) for role in spec.roles}
    for destination, source in roles.placed_files(recipe):
        parts.setdefault(f"file {destination}", []).append(trees.digest(source, follow=False))
    parts |= {f"component {name}": written[name] for name in recipe.to_install()}
    parts |= {
        f"role {role.name}": trees.digest(role.folder) for role in role_order.of_bake(recipe) if role.kind != "own"
    }
    parts |= {f"archive {name}": pin.sha256 for name, pin in pins.archives.items()}
    parts |= {f"packages of {name}": [pin.conda, pin.pip] for name, pin in pins.environments.items()}
    return {name: trees.digest_of_data(value) for name, value in parts.items()}


def of(parts: Mapping[str, str]) -> str:
    return trees.digest_of_data(parts)


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
