"""The boot test's checks. A role keeps its own in `checks/main.yml`."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import jinja2.sandbox
from pydantic import Field

from bakery import assets
from bakery.bake import roles
from bakery.errors import BadInput
from bakery.files import Json
from bakery.recipe import yamlfile
from bakery.recipe.model import Recipe
from bakery.validation import Model, validate

Capability = Literal["gpu", "efa", "kernel", "modules", "memlock"]


class _Written(Model):
    name: str
    run: str
    needs: tuple[Capability, ...] = ()
    when: str = "true"
    each: str | None = None
    timeout: int = Field(600, gt=0)


class _File(Model):
    checks: tuple[_Written, ...]


@dataclass(frozen=True)
class Check:
    role: str
    name: str
    script: str
    needs: tuple[Capability, ...]
    timeout: int
    folder: Path  # uploaded; the script runs in the copy


_PRELUDE = """\
set -euo pipefail
. ../shared/functions.sh
"""


def _shell(value: Any) -> str:
    if isinstance(value, list | dict):
        return shlex.quote("\n".join(map(str, value)))
    return shlex.quote("" if value is None else str(value).lower() if isinstance(value, bool) else str(value))


def _of_role(role: Path, variables: Json) -> Iterator[Check]:
    path = role / "checks" / "main.yml"
    if not path.exists():
        return
    document = yamlfile.read(path)
    expressions = jinja2.sandbox.SandboxedEnvironment(undefined=jinja2.StrictUndefined)

    def evaluate(expression: str) -> Any:
        return expressions.compile_expression(expression, undefined_to_none=False)(variables)

    for index, check in enumerate(validate(_File, document.data, document.where, "See docs/boot-test.md.").checks):
        try:
            items = list(evaluate(check.each or "['']")) if evaluate(check.when) else []
        except (jinja2.TemplateError, TypeError) as error:
            raise BadInput(f"{document.where(('checks', index))}: {error}.", "Correct `when` or `each`.") from None
        for item in items:
            mentioned = set(re.findall(r"\$\{?#?(\w+)", check.run))
            given = {name: value for name, value in {**variables, "item": item}.items() if name in mentioned}
            script = _PRELUDE + "".join(f"{name}={_shell(value)}\n" for name, value in given.items()) + check.run
            name = f"{check.name} ({item})" if check.each else check.name
            yield Check(role.name, name, script, check.needs, check.timeout, path.parent)


def of(recipe: Recipe) -> list[Check]:
    """For all that the image holds, whichever recipe of the chain installed it."""
    variables = roles.describing(recipe)
    present = recipe.components.present()
    kernel = ["kernel"] * any(component.builds_modules for component in present.values())
    checks = [
        replace(check, needs=("kernel",)) if name in recipe.left_out else check
        for name in ("prepare", *kernel, *present, "cleanup")
        for check in _of_role(assets.ROLES / name, variables)
    ]
    for link in recipe.chain:
        checks += [check for role in link.spec.roles for check in _of_role(role, link.spec.vars | variables)]
    return checks
