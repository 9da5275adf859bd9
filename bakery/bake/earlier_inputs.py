"""The `inputs` that releases without a BuildSpec would have recorded, for a plan to compare with their manifests."""

from collections.abc import Mapping
from typing import Any

from bakery.bake import fingerprint
from bakery.bake.spec import BuildSpec
from bakery.core import frozen, trees
from bakery.recipe.model import Recipe, portable


def are_earlier(inputs: Mapping[str, str]) -> bool:
    """Whether a manifest's `inputs` come from such a release."""
    return fingerprint.DERIVED not in inputs


def of(recipe: Recipe, spec: BuildSpec) -> dict[str, str]:
    """The inputs as those releases made them: of roles byte for byte, and of components as they were written."""
    written = portable(recipe.own)
    for environment in written.get("conda", {}).get("envs", {}).values():
        environment.pop("requirements", None)
    parts: dict[str, Any] = {
        "base image": spec.base_id,
        "system": [recipe.system.name, recipe.target.arch],
        "targets": sorted(set(recipe.target.names)),
        "disk": spec.disk.hashed(),
        "playbook": frozen.digest(spec.playbook["bake.yml"]),
        "vars": spec.variables.own,
        "order of your roles": [role.name for role in spec.roles if role.kind == "own"],
    }
    for name in recipe.to_install():
        parts[f"component {name}"] = written[name]
    for name, pinned in spec.environments.items():
        parts[f"packages of {name}"] = [pinned.conda, pinned.pip]
    # Those releases hashed no dependency, script, `env` or `upgrade`, so each one counts as a change.
    as_today = ("file ", "archive ", "dependency ", "collection ", "plugins ", "script ", "env", "upgrade")
    unchanged = {name: value for name, value in fingerprint.inputs(spec).items() if name.startswith(as_today)}
    return unchanged | of_roles(spec) | {name: trees.digest_of_data(value) for name, value in parts.items()}


def of_roles(spec: BuildSpec) -> dict[str, str]:
    """Those of the inputs that stand for roles. They need no file's content, so a stored BuildSpec gives them too."""
    digests = {}
    for role in spec.roles:
        label = "your role" if role.kind in ("before", "own") else "role"
        digests[f"{label} {role.name}"] = trees.digest_of_data(frozen.digest(role.files))
    return digests
