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
from bakery.recipe.schema import json_schema

_STARTER = Path(__file__).parent / "starter"
# The others test bakery itself.
_WORKFLOWS = ("nightly.yml", "rehearse.yml", "update-pins.yml")
_REQUIREMENTS = ".github/bakery-requirements.txt"
_CONSTRAINTS = ".github/bakery-constraints.txt"
_EXAMPLE_ROLE = "recipes/roles/example"
_PLACEHOLDER_SOURCE = "git+https://example.invalid/YOUR/bakery@COMMIT"


def create_project(folder: Path, name: str, region: str | None, source: str | None) -> dict[Path, str]:
    """Write the files that `folder` lacks, and say of each "wrote" or "kept".

    `name` is the first recipe's, and `source` is where the workflows install bakery from.
    """
    if not re.fullmatch(NAME, name):
        raise BadInput(f"'{name}' cannot name a recipe.", "Use letters, digits and -_.")
    if region and not re.fullmatch(REGION, region):
        raise BadInput(f"'{region}' is not a region.", "Write one such as us-east-1.")
    if not source:
        source = _installed_from()
    if not source and not (folder / _REQUIREMENTS).exists():
        progress.warn(f"Put your bakery repository's URL in {_REQUIREMENTS}; the workflows install it from there.")

    texts = _first_files(name, region, source or _PLACEHOLDER_SOURCE)
    # A file more would change what a role of the user's does, so the example comes whole or not at all.
    if not os.path.lexists(folder / _EXAMPLE_ROLE):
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


def _first_files(name: str, region: str | None, source: str) -> dict[str, str]:
    """The text of each file of a new project, by its path."""
    region_line = f'region = "{region}"' if region else '# region = "us-east-1"'
    texts = {
        f"recipes/{name}.yaml": (_STARTER / "recipe.yaml").read_text().replace("@NAME@", name),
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
