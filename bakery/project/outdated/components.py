"""Newer versions of a recipe's components, from the `releases` in each one's component.yml."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from bakery.catalog import releases, role_files
from bakery.catalog.component import Component
from bakery.catalog.definition import Releases
from bakery.core import progress
from bakery.core.errors import BadInput, BakeryError
from bakery.core.versions import before, numbers, release
from bakery.project.outdated import indexes
from bakery.project.outdated.row import Row, beyond
from bakery.recipe import rule_check
from bakery.recipe.load import load
from bakery.recipe.lock.packages import CHANNEL
from bakery.recipe.model import Recipe
from bakery.recipe.rule_check import Finding

TABLES = f"bakery's tables of {releases.AS_OF}"


def rows(recipe: Recipe, heirs: Sequence[Recipe], cache_folder: Path) -> Iterator[Row]:
    """A row for each that is not the newest known. `heirs` are the recipe and its children, which must all pass."""
    for name, component in recipe.own.present().items():
        current = component.option(component.definition.meta.releases.option)
        if current is None or _is_chosen_by_another(component, recipe):
            continue
        row = Row(recipe.name, "component", name, str(current))
        if found := _row(row, component, recipe, heirs, cache_folder):
            yield found


def _is_chosen_by_another(component: Component, recipe: Recipe) -> bool:
    """Whether the distribution decides its version, or the EFA installer, as it may for the plugin."""
    if component is recipe.own.aws_ofi_nccl:
        return bool(component.option("source") == "installer")
    return bool(component.option("source") == "distro")


def _row(row: Row, component: Component, recipe: Recipe, heirs: Sequence[Recipe], cache_folder: Path) -> Row | None:
    table = component.definition.meta.releases
    current = str(row.current)
    known, source = _known(component, recipe, cache_folder)
    if not known:
        place = role_files.shown(component.definition.role / "meta" / "component.yml")
        return replace(row, unknown=f"No releases of it are known. List them under `releases.known` in {place}.")
    newer = sorted((version for version in known if before(current, version)), key=release, reverse=True)
    series = table.newest_known
    if not newer and series and before(current, series):
        newer = [series]
    if not newer:
        if all(before(version, current) for version in known):
            return replace(row, unknown=f"It is newer than any release in {source}.")
        return None

    @cache
    def new_findings(version: str) -> list[Finding]:
        found = [finding for heir in heirs for finding in _new_findings(heir, recipe, component, version)]
        return list(dict.fromkeys(found))

    judged = row.judged(newer, new_findings)
    notes = list(_notes(component, table, newer[0]))
    # A driver's branch, or a major version of CUDA, is a smaller step than the newest.
    branch = numbers(current)[0]
    on_its_branch = row.judged([version for version in newer if numbers(version)[0] == branch], new_findings).accepted
    if before(on_its_branch, judged.accepted):
        notes.append(f"`check` also accepts {on_its_branch}, which stays on {branch}.")
    return replace(judged, source=source, notes=notes)


def _known(component: Component, recipe: Recipe, cache_folder: Path) -> tuple[Sequence[str], str]:
    """The component's releases, and where that list comes from."""
    definition = component.definition
    table = definition.meta.releases
    if component is recipe.own.nccl and component.option("source") == CHANNEL:  # which lacks some of NVIDIA's releases
        try:
            built = indexes.conda_versions(["nccl"], [CHANNEL], recipe.target, cache_folder)["nccl"]
            return sorted({".".join(map(str, numbers(version))) for version in built}), CHANNEL
        except BakeryError as error:
            progress.warn(f"{recipe.name}: nccl is looked up in {TABLES}. {error.message}")
    known = table.known or ([table.newest_known] if table.newest_known else [])
    return known, TABLES if definition.shipped else definition.where(("releases",))


def _notes(component: Component, table: Releases, newest: str) -> Iterator[str]:
    if table.option != "version":
        yield f"These are versions of its `{table.option}`."
    if table.newest_known and before(newest, table.newest_known):
        yield f"There is also a series {table.newest_known}, of which no release is listed."
    tied = [f"`{key}`" for key in ("url", "tag", "sha256") if component.option(key)]
    if tied:
        yield f"The recipe's {' and '.join(tied)} must change with the version."


def _new_findings(heir: Recipe, owner: Recipe, component: Component, version: str) -> list[Finding]:
    """What `check` would say of a recipe, and does not say now, if the owner of this component had this version."""
    name = component.definition.name
    key = component.definition.meta.releases.option
    overrides = []
    for link in heir.chain[len(owner.chain) - 1 :]:
        written = link.written.components.present().get(name)
        if written and written.option(key) == component.option(key):  # a child may repeat its parent's
            overrides.append(f"{link.name}:components.{name}.{key}={json.dumps(version)}")
    try:
        changed = load(str(heir.path), overrides)
    except BadInput as error:
        return [Finding("recipe", "error", error.message.removeprefix("--set ").partition(": ")[2], error.remedy)]
    return beyond(rule_check.findings(heir), rule_check.findings(changed))
