"""What a bake takes from the environment, and the check that none of its secrets is left on the image."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from bakery.checks.model import Check, CheckFile
from bakery.core import assets, progress, redact
from bakery.core.errors import BadInput
from bakery.core.spellings import Spellings
from bakery.recipe import secret_values
from bakery.recipe.lock import solve
from bakery.recipe.model import Recipe
from bakery.recipe.rules import secret_vars

_SEARCH = assets.ANSIBLE / "boot_test" / "find_values.py"
# It reads the whole disk, which a fresh volume has to fetch from its snapshot.
_SEARCH_SECONDS = 3600


def names(recipe: Recipe) -> list[str]:
    """The variables that the recipe's own bake needs: its `secrets`, and those that its requirements name."""
    return sorted({*recipe.written.secrets, *secret_values.referenced(_pip_lines(recipe))})


def require(recipe: Recipe, pinned: Sequence[str] = ()) -> dict[str, str]:
    """Their values. Refuses one that is missing, and a secret that could be neither masked nor searched for.

    `pinned` are pip's lines, for a recipe that is rebuilt without its requirements.
    """
    wanted = [*names(recipe), *secret_values.referenced(pinned)]
    values = secret_values.require(wanted, f"The bake of {recipe.name}")
    secret_values.require_fit_for_addresses([*_pip_lines(recipe), *pinned], values)
    for name in recipe.written.secrets:
        if len(values[name].strip()) < redact.SHORTEST:
            cause = f"{recipe.name}: the secret {name} has under {redact.SHORTEST} characters, too few to be masked."
            raise BadInput(cause, "Choose a longer one. What is not secret, such as a user name, belongs in `vars`.")
    return values


def warn_of_missing(recipe: Recipe) -> None:
    """Say what `require` would refuse. Whoever only plans or renders need not have the secrets."""
    try:
        require(recipe)
    except BadInput as error:
        progress.warn(f"{error.message} {error.remedy}")


def checks(recipe: Recipe, values: Mapping[str, str], python: str, pinned: Sequence[str] = ()) -> list[Check]:
    """The check that searches the image for the bake's secrets, if it has any. `python` is the image's."""
    secrets = []
    for name, value in _to_search_for(recipe, values, [*_pip_lines(recipe), *pinned]):
        spellings = Spellings(value.strip())
        secrets.append({"name": name, "hints": spellings.hints, "pattern": spellings.pattern})
    if not secrets:
        return []
    # printf is part of the shell, so no secret is among a process's arguments.
    script = f"printf %s {shlex.quote(json.dumps(secrets))} | sudo {shlex.quote(python)} {_SEARCH.name}"
    search = Check(
        role="cleanup",
        name="no secret of the bake is on the disk",
        script=script,
        needs=(),
        timeout=_SEARCH_SECONDS,
        files=(CheckFile(f"checks/{_SEARCH.name}", 0o644, _SEARCH.read_bytes()),),
        on_gate=False,
        holds_secret=True,
    )
    return [search]


def _to_search_for(recipe: Recipe, values: Mapping[str, str], lines: list[str]) -> list[tuple[str, str]]:
    """Each secret's name and value. One that is only guessed must be distinctive, or every disk would hold it."""
    declared = [(f"the secret {name}", values[name]) for name in recipe.written.secrets]
    declared += [(f"a part of {label}", part) for label, value in declared for part in redact.secrets_inside(value)]
    in_requirements = set(secret_values.referenced_as_secrets(lines)) - set(recipe.written.secrets)
    guessed = [(f"the secret {name}", values[name]) for name in sorted(in_requirements)]
    guessed += [("a secret of the requirements", value) for value in redact.secrets_in(lines)]
    if not any(secret_vars.RULE in link.written.waive for link in recipe.chain):
        for name, value in recipe.written.vars.items():
            label = f"the value of vars.{name} (`waive: [{secret_vars.RULE}]` allows that)"
            guessed += [(label, secret) for secret in redact.secrets_in({name: value})]
    return declared + [(name, value) for name, value in guessed if redact.is_distinctive(value)]


def unseen(recipe: Recipe) -> list[str]:
    """The variables of the requirements that may choose a package. Secrets and an index's address do not."""
    lines = _pip_lines(recipe)
    packages = [re.sub(r"://[^/]*@", "://", line) for line in lines if not line.startswith("-")]
    secrets = {*recipe.written.secrets, *secret_values.referenced_as_secrets(lines)}
    return [name for name in secret_values.referenced(packages) if name not in secrets]


def _pip_lines(recipe: Recipe) -> list[str]:
    return [line for wanted in recipe.environments().values() for line in solve.pip_lines(wanted)]
