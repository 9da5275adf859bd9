"""`bakery init`: the first files of a user's project."""

import json
import re
from importlib import metadata
from pathlib import Path

from bakery.catalog.formats import NAME
from bakery.core import assets, progress, redact
from bakery.core.errors import BadInput
from bakery.core.settings import REGION
from bakery.recipe.schema import json_schema

_STARTER = Path(__file__).parent / "starter"
_WORKFLOWS = ("nightly.yml", "rehearse.yml", "update-pins.yml")
_REQUIREMENTS = ".github/bakery-requirements.txt"
_CONSTRAINTS = ".github/bakery-constraints.txt"


def _installed_from() -> str | None:
    """Where a CI runner could get this very bakery, if it came from a repository."""
    origin = json.loads(metadata.distribution("efa-bakery").read_text("direct_url.json") or "{}")
    if "vcs_info" not in origin or origin["url"].startswith("file:") or redact.text(origin["url"]) != origin["url"]:
        return None
    return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"


def init(folder: Path, name: str, region: str | None, source: str | None) -> dict[Path, str]:
    """Says of each file whether it was written or kept."""
    if not re.fullmatch(NAME, name):
        raise BadInput(f"'{name}' cannot name a recipe.", "Use letters, digits and -_.")
    if region and not re.fullmatch(REGION, region):
        raise BadInput(f"'{region}' is not a region.", "Write one such as us-east-1.")
    source = source or _installed_from()
    if not source and not (folder / _REQUIREMENTS).exists():
        progress.warn(f"Put your bakery repository's URL in {_REQUIREMENTS}; the workflows install it from there.")
    region_line = f'region = "{region}"' if region else '# region = "us-east-1"'
    contents = {
        f"recipes/{name}.yaml": (_STARTER / "recipe.yaml").read_text().replace("@NAME@", name),
        "recipes/recipe.schema.json": json.dumps(json_schema(), indent=1) + "\n",
        "bakery.toml": (_STARTER / "bakery.toml").read_text().replace("@REGION@", region_line),
        "aws/account.yaml": assets.ACCOUNT_TEMPLATE.read_text(),
        _REQUIREMENTS: f"efa-bakery[local] @ {source or 'git+https://example.invalid/YOUR/bakery@COMMIT'}\n",
        _CONSTRAINTS: assets.CONSTRAINTS.read_text(),
        **{f".github/workflows/{file}": (assets.WORKFLOWS / file).read_text() for file in _WORKFLOWS},
    }
    outcomes = {}
    for target, text in contents.items():
        path = folder / target
        outcomes[path] = "kept" if path.exists() else "wrote"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return outcomes
