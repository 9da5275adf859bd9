"""`bakery init`: the first files of a user's project."""

import json
import os
import re
from importlib import metadata
from pathlib import Path

from bakery.catalog.formats import NAME
from bakery.core import assets, progress, redact
from bakery.core.errors import BadInput
from bakery.core.settings import REGION
from bakery.recipe import merge
from bakery.recipe.schema import json_schema

_STARTER = Path(__file__).parent / "starter"
# The others test bakery itself.
_WORKFLOWS = ("nightly.yml", "rehearse.yml", "update-pins.yml")
_REQUIREMENTS = ".github/bakery-requirements.txt"
_CONSTRAINTS = ".github/bakery-constraints.txt"
_DEFAULT_NAME = "my-image"
_EXAMPLE_ROLE = "recipes/roles/example"
_PLACEHOLDER_SOURCE = "git+https://example.invalid/YOUR/bakery@COMMIT"


def default_name(folder: Path) -> str:
    """A recipe that the project has, if there is one. The nightly run would bake and pay for one more."""
    present = merge.own_recipes(folder)
    if present and _DEFAULT_NAME not in present:
        return next(iter(present))
    return _DEFAULT_NAME


def create_project(folder: Path, name: str, region: str | None, source: str | None) -> dict[Path, str]:
    """Write the files that `folder` lacks, and say of each "wrote" or "kept".

    `name` is the first recipe's, and `source` is where the workflows install bakery from.
    """
    existing = merge.own_recipes(folder).get(name)
    if not existing and not re.fullmatch(NAME, name):
        raise BadInput(f"'{name}' cannot name a recipe.", "Use letters, digits and -_.")
    if region and not re.fullmatch(REGION, region):
        raise BadInput(f"'{region}' is not a region.", "Write one such as us-east-1.")
    if not source:
        source = _installed_from()
    if not source and not (folder / _REQUIREMENTS).exists():
        progress.warn(f"Put your bakery repository's URL in {_REQUIREMENTS}; the workflows install it from there.")

    recipe_file = existing.name if existing else f"{name}.yaml"
    texts = {f"recipes/{recipe_file}": (_STARTER / "recipe.yaml").read_text().replace("@NAME@", name)}
    texts |= _first_files(region, source or _PLACEHOLDER_SOURCE)
    # A file more would change what a role of the user's does, so the example comes whole or not at all.
    if not existing and not os.path.lexists(folder / _EXAMPLE_ROLE):
        texts |= _example_role()
    outcomes = {}
    for relative_path, text in texts.items():
        path = folder / relative_path
        if os.path.lexists(path):  # a broken link is the user's too
            outcomes[path] = "kept"
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            outcomes[path] = "wrote"
    return outcomes


def _installed_from() -> str | None:
    """The repository and commit that this bakery was installed from, if a CI runner could install it from there."""
    origin = json.loads(metadata.distribution("efa-bakery").read_text("direct_url.json") or "{}")
    if "vcs_info" not in origin:
        return None
    url = origin["url"]
    holds_secret = redact.text(url) != url
    if url.startswith("file:") or holds_secret:
        return None
    return f"git+{url}@{origin['vcs_info']['commit_id']}"


def _example_role() -> dict[str, str]:
    """The text of each file of the example role, by its path."""
    role = _STARTER / "role"
    return {f"{_EXAMPLE_ROLE}/{path.relative_to(role)}": path.read_text() for path in sorted(role.rglob("*.yml"))}


def _first_files(region: str | None, source: str) -> dict[str, str]:
    """The text of each file that a project needs beside its recipes, by its path."""
    region_line = f'region = "{region}"' if region else '# region = "us-east-1"'
    texts = {
        "recipes/recipe.schema.json": json.dumps(json_schema(), indent=1) + "\n",
        "bakery.toml": (_STARTER / "bakery.toml").read_text().replace("@REGION@", region_line),
        ".gitignore": (_STARTER / "gitignore").read_text(),
        "aws/account.yaml": assets.ACCOUNT_TEMPLATE.read_text(),
        _REQUIREMENTS: f"efa-bakery[local] @ {source}\n",
        _CONSTRAINTS: assets.CONSTRAINTS.read_text(),
    }
    for workflow in _WORKFLOWS:
        texts[f".github/workflows/{workflow}"] = (assets.WORKFLOWS / workflow).read_text()
    return texts
