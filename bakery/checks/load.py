"""Loading checks. A role keeps its own in `checks/main.yml`, in the language of `bakery docs boot-test`."""

import functools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from bakery.checks import mistakes, negations, scope, sources, watch
from bakery.checks.model import Capability, Check, CheckFile
from bakery.checks.scope import CannotEvaluate, Scope
from bakery.checks.sources import CheckSources, RoleSource
from bakery.core import files, frozen, progress, redact, yamlfile
from bakery.core.errors import BadInput
from bakery.core.printable import short_path
from bakery.core.validation import Model, validate
from bakery.recipe.model import Recipe

_MAIN = ("checks/main.yml", "checks/main.yaml")
_PRELUDE = "set -euo pipefail\n. ../shared/functions.sh\n"


class _WrittenCheck(Model):
    name: str
    run: str
    needs: tuple[Capability, ...] = ()
    when: str | bool = True
    each: str | None = None
    timeout: int = Field(600, gt=0)
    gate: bool = True


class _WrittenFile(Model):
    checks: tuple[_WrittenCheck, ...]


def of(recipe: Recipe) -> list[Check]:
    """The checks of a recipe's image, from its roles as they are now."""
    return from_sources(sources.of(recipe, frozen.Reader()))


def from_sources(origin: CheckSources) -> list[Check]:
    """The checks of an image, from the copy in its BuildSpec."""
    return [check for role in origin.roles for check in _of_role(role, origin)]


def _of_role(role: RoleSource, origin: CheckSources) -> Iterator[Check]:
    mains = [file for file in role.files if file.name in _MAIN]
    if not mains:
        return
    main = mains[0]
    path = short_path(main.source or Path(role.name, main.name))
    if len(mains) > 1:
        cause = f"{path.parent} has both main.yml and main.yaml, and the checks of one would never run."
        raise BadInput(cause, "Put all checks into one of them, and remove the other.")
    written = _parse(main.read(), path)
    variables = scope.of_role(role, origin.variables)

    # Without main.yml, or a secret in one check would be among the files of all.
    own = [file for file in role.files if file.name.startswith("checks/") and file is not main]
    own_files = [CheckFile(file.name, file.mode, file.read()) for file in own]
    shared_files = [CheckFile(f"shared/{file.name}", file.mode, file.read()) for file in origin.shared if file.sha256]
    has_secret_file = any(map(_is_secret, own_files))

    for check, place in written:
        script = check.run
        if not role.shipped:
            mistakes.require_none(script, variables.names(), place)
            script = negations.made_to_count(script)
        has_secret_items = _names_a_secret(check.each or "", variables)
        holds_secret = has_secret_items or _names_a_secret(check.run, variables)
        if not role.shipped and (has_secret_file or redact.holds_secret(check.run)):
            holds_secret = True
        if not _applies(check, variables, place):
            continue
        items = _items(check, variables, place)
        if not items and not role.shipped:
            cause = f"{place}: the check '{check.name}' does not run, since `each` gives an empty list."
            progress.warn(f"{cause} If that is meant, add `when: {check.each}`.")
        for number, item in enumerate(items, start=1):
            name = check.name
            if check.each:
                name += f" (item {number})" if has_secret_items else f" ({item})"
            yield Check(
                role=role.name,
                name=redact.text(name),
                script=_PRELUDE + _assignments(check.run, variables, item, place) + watch.OWN_SCRIPT + script,
                needs=("kernel",) if role.left_out else check.needs,
                timeout=check.timeout,
                files=(*own_files, *shared_files),
                on_gate=check.gate,
                holds_secret=holds_secret,
            )


def _is_secret(file: CheckFile) -> bool:
    return redact.is_secret_file(file.path) or redact.holds_secret(file.content.decode(errors="replace"))


@functools.lru_cache(maxsize=64)  # most recipes of a project have the same shipped roles
def _parse(content: bytes, path: Path) -> tuple[tuple[_WrittenCheck, str], ...]:
    """Each check of a file, with its file and line."""
    document = yamlfile.read(path, files.decode_text(content, path))
    remedy = "Correct it; `bakery docs boot-test writing-checks` has the keys."
    written = validate(_WrittenFile, document.data, document.where, remedy).checks
    return tuple((check, document.where(("checks", index))) for index, check in enumerate(written))


def _applies(check: _WrittenCheck, variables: Scope, place: str) -> bool:
    try:
        return bool(variables.evaluate(str(check.when)))
    except CannotEvaluate as error:
        raise BadInput(f"{place}: {error}.", "Correct `when`.") from None


def _items(check: _WrittenCheck, variables: Scope, place: str) -> list[Any]:
    """One value of `$item` for each time that the check runs."""
    if not check.each:
        return [""]
    try:
        items = variables.evaluate(check.each)
        if isinstance(items, str):
            raise CannotEvaluate(f"`each` needs a list, and {check.each} is text")
        return list(items)
    except (CannotEvaluate, TypeError) as error:
        raise BadInput(f"{place}: {error}.", "Correct `each`.") from None


def _assignments(script: str, variables: Scope, item: Any, place: str) -> str:
    """Shell lines that set the variables which the script uses."""
    lines = []
    for name in dict.fromkeys(re.findall(r"\$\{?#?(\w+)", script)):
        if name == "item":
            lines.append(f"item={_shell_word(item)}\n")
        elif name in variables:
            try:
                lines.append(f"{name}={_shell_word(variables.value(name))}\n")
            except CannotEvaluate as error:
                if not re.search(rf"\b{name}=", script):  # else it is the script's own
                    cause = f"{place}: the check uses ${name}, whose value only Ansible can work out: {error}."
                    raise BadInput(cause, "Give it a plain value in the role or in `vars`.") from None
    return "".join(lines)


def _shell_word(value: Any) -> str:
    """A list has one item on each line, and a map one key."""
    if isinstance(value, list | tuple | dict):
        return shlex.quote("\n".join(map(str, value)))
    if isinstance(value, bool):
        return "true" if value else "false"
    return shlex.quote("" if value is None else str(value))


def _names_a_secret(text: str, variables: Scope) -> bool:
    """Whether the text names a variable that is secret, has a secret inside, or is made from one."""
    named = variables.behind(re.findall(r"\w+", text))
    return redact.MASK in str(redact.data(named))
