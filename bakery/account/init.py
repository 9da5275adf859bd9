"""`bakery init`: the first files of a user's project."""

import re
from pathlib import Path

from bakery.errors import BadInput
from bakery.recipe.component import NAME

_STARTER = Path(__file__).parent / "starter"


def init(folder: Path, name: str, region: str | None) -> dict[Path, str]:
    """Says of each file whether it was written or kept."""
    if not re.fullmatch(NAME, name):
        raise BadInput(f"'{name}' cannot name a recipe.", "Use letters, digits and -_.")
    if region and not re.fullmatch(r"[a-z0-9-]+", region):
        raise BadInput(f"'{region}' is not a region.", "Write one such as us-east-1.")
    blanks = {"@NAME@": name, "@REGION@": f'region = "{region}"' if region else '# region = "us-east-1"'}
    outcomes = {}
    for source, target in (("recipe.yaml", f"recipes/{name}.yaml"), ("bakery.toml", "bakery.toml")):
        text = re.sub("|".join(blanks), lambda blank: blanks[blank[0]], (_STARTER / source).read_text())
        path = folder / target
        outcomes[path] = "kept" if path.exists() else "wrote"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return outcomes
