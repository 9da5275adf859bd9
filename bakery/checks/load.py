"""Loading checks. A role keeps its own in `checks/main.yml`."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2.sandbox
from pydantic import Field

from bakery.checks.model import Capability, Check, File
from bakery.core import assets, redact, trees, yamlfile
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.validation import Model, validate
from bakery.recipe.model import Recipe
from bakery.recipe.variables import describing


class _CheckEntry(Model):
    name: str
    run: str
    needs: tuple[Capability, ...] = ()
    when: str = "true"
    each: str | None = None
    timeout: int = Field(600, gt=0)
    gate: bool = True


class _File(Model):
    checks: tuple[_CheckEntry, ...]


_PRELUDE = """\
set -euo pipefail
. ../shared/functions.sh
"""


def _shell(value: Any) -> str:
    if isinstance(value, list | dict):
        return shlex.quote("\n".join(map(str, value)))
    return shlex.quote("" if value is None else str(value).lower() if isinstance(value, bool) else str(value))


def _read_folder(folder: Path, name: str) -> Iterator[File]:
    for entry in trees.walk(folder, follow=True):
        if entry.path.is_file():
            yield File(f"{name}/{entry.name}", entry.mode, entry.path.read_bytes())


def _mentions_secret(text: str, variables: Json) -> bool:
    """Whether it names a variable that is secret, or that has a secret inside."""
    named = {name: variables[name] for name in re.findall(r"\w+", text) if name in variables}
    return bool(redact.data(named) != named)


def _of_role(role: Path, variables: Json) -> Iterator[Check]:
    path = role / "checks" / "main.yml"
    if not path.exists():
        return
    document = yamlfile.read(path)
    written = validate(_File, document.data, document.where, "See docs/boot-test.md.").checks
    # Without main.yml, or a secret in one check would be among the files of all.
    own_files = [file for file in _read_folder(path.parent, "checks") if file.path != "checks/main.yml"]
    files = (*own_files, *_read_folder(assets.ANSIBLE / "checks", "shared"))
    expressions = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)

    def evaluate(expression: str) -> Any:
        return expressions.compile_expression(expression, undefined_to_none=False)(variables)

    for index, check in enumerate(written):
        try:
            items = list(evaluate(check.each or "['']")) if evaluate(check.when) else []
        except (jinja2.TemplateError, TypeError) as error:
            raise BadInput(f"{document.where(('checks', index))}: {error}.", "Correct `when` or `each`.") from None
        has_secret_items = _mentions_secret(check.each or "", variables)
        sources = [check.run, *(file.content.decode(errors="replace") for file in own_files)]
        holds_secret = not role.is_relative_to(assets.ROLES) and (
            has_secret_items or _mentions_secret(check.run, variables) or any(map(redact.holds_secret, sources))
        )
        for number, item in enumerate(items, start=1):
            label = f"item {number}" if has_secret_items else item
            mentioned = set(re.findall(r"\$\{?#?(\w+)", check.run))
            given = {name: value for name, value in {**variables, "item": item}.items() if name in mentioned}
            assignments = "".join(f"{name}={_shell(value)}\n" for name, value in given.items())
            yield Check(
                role=role.name,
                name=redact.text(f"{check.name} ({label})" if check.each else check.name),
                script=_PRELUDE + assignments + check.run,
                needs=check.needs,
                timeout=check.timeout,
                files=files,
                on_gate=check.gate,
                holds_secret=holds_secret,
            )


def of(recipe: Recipe) -> list[Check]:
    """For all that the image holds, whichever recipe of the chain installed it."""
    variables = describing(recipe)
    present = recipe.components.present()
    shipped = ["prepare"]
    if any(component.builds_modules for component in present.values()):
        shipped.append("kernel")
    shipped += [*present, "cleanup"]

    checks = []
    for name in shipped:
        for check in _of_role(assets.ROLES / name, variables):
            checks.append(replace(check, needs=("kernel",)) if name in recipe.left_out else check)
    for link in recipe.chain:
        for role in link.spec.roles:
            checks += _of_role(role, link.spec.vars | variables)
    return checks
