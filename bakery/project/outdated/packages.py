"""Newer versions of the conda and pip packages of a recipe's envs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import rattler
from packaging.version import Version

from bakery.catalog.component import Environment
from bakery.core import progress
from bakery.core.errors import BakeryError
from bakery.project.outdated import indexes
from bakery.project.outdated.row import Row, beyond
from bakery.recipe import env_libraries, rule_check
from bakery.recipe.lock import solve, specs
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from bakery.recipe.lock.packages import CondaPackage, pip_name_and_version
from bakery.recipe.lock.pip_solver import PipSolver
from bakery.recipe.lock.solve import Solution
from bakery.recipe.model import Recipe
from bakery.recipe.rule_check import Finding

_BY_UPDATE = "a fresh solve"
_VERSION_IN_A_FILE_NAME = re.compile(r"-(\d[^-/]*?)(-[^/]*\.whl|\.tar\.\w+|\.zip)$")


@dataclass(frozen=True)
class Solver:
    """Solves each env once, since recipes share those of bakery's own."""

    cache: Path
    _solved: dict[tuple[Environment, str], Solution] = field(default_factory=dict, init=False)

    def solve(self, recipe: Recipe, name: str, wanted: Environment) -> Solution:
        """What `lock --update` would pin."""
        request = solve.request(recipe, name, wanted)
        if (wanted, request) not in self._solved:
            cuda = solve.cuda_for(recipe, name)
            self._solved[wanted, request] = solve.solve(wanted, recipe.target, cuda, self.cache)
        return self._solved[wanted, request]


def rows(recipe: Recipe, heirs: Sequence[Recipe], pins: Pins, solver: Solver) -> Iterator[Row]:
    """A row for each package that an env names and that has a newer version, and for any that an update would move."""
    for name, wanted in recipe.environments().items():
        progress.detail(f"{recipe.name}: {name}")
        pin = pins.environments.get(name)
        if pin and not solve.is_current(pin.request, recipe, name, wanted):
            pin = None
        try:
            fresh = solver.solve(recipe, name, wanted)
        except BakeryError as error:
            yield Row(recipe.name, "env", name, None).after(error)
            if pin is None:
                continue
            fresh = Solution(pin.conda, pin.pip)
        # Without a pin, the next build would get the fresh one.
        env = _Env(recipe, heirs, name, specs.of(wanted), pin or fresh, fresh, solver.cache)
        yield from env.conda_rows()
        yield from env.pip_rows()


@dataclass(frozen=True)
class _Env:
    recipe: Recipe
    heirs: Sequence[Recipe]
    name: str
    asked: specs.Specs
    pin: EnvironmentPin | Solution
    fresh: Solution
    cache: Path

    def conda_rows(self) -> Iterator[Row]:
        current = _conda_versions(self.pin)
        fresh = _conda_versions(self.fresh)
        # What bakery's own envs name follows from a component's version, which has its own row.
        is_users = self.name.startswith("envs/")
        named = {specs.conda_name(line.text) for line in self.asked.conda if is_users}
        looked_up = []
        for package, version in current.items():
            update = fresh.get(package, version)
            is_moved = rattler.Version(update) > rattler.Version(version)
            row = Row(self.recipe.name, "conda", package, version, env=self.name, update=update if is_moved else None)
            if package in named:
                looked_up.append(row)
            elif is_moved:
                yield self._judged(row, [update], _BY_UPDATE)
        if looked_up:
            yield from self._from_channels(looked_up)

    def _from_channels(self, named: list[Row]) -> Iterator[Row]:
        channels = self.asked.channels
        try:
            listed = indexes.conda_versions([row.name for row in named], channels, self.recipe.target, self.cache)
        except BakeryError as error:
            yield from (row.after(error) for row in named)
            return
        for row in named:
            current = rattler.Version(str(row.current))
            newer = [version for version in listed[row.name] if rattler.Version(version) > current]
            if newer:
                yield self._judged(row, newer, ", ".join(channels))
            elif not listed[row.name]:
                yield replace(row, unknown=f"No release of it is listed by {', '.join(channels)}.", failed=True)

    def pip_rows(self) -> Iterator[Row]:
        fresh = dict(map(pip_name_and_version, self.fresh.pip))
        named = {line.name for line in self.asked.pip.requirements + self.asked.pip.constraints}
        looked_up = []
        for package, pinned in map(pip_name_and_version, self.pin.pip):
            current = _short(pinned)
            update = _short(fresh.get(package, pinned))
            row = Row(self.recipe.name, "pip", package, current, env=self.name)
            if not self._has_releases(package, pinned):
                if update != current:
                    yield replace(row, newest=update, accepted=update, update=update, source=_BY_UPDATE)
                elif not pinned.startswith("file:"):
                    yield replace(row, unknown="It comes from an address, which lists no releases.")
                continue
            if Version(update) > Version(current):
                row = replace(row, update=update)
            if package in named:
                looked_up.append(row)
            elif row.update:
                yield self._judged(row, [row.update], _BY_UPDATE)
        if looked_up:
            yield from self._from_indexes(looked_up)

    def _has_releases(self, package: str, pinned: str) -> bool:
        """Whether the solver chose among releases. A file that --find-links offered is one, though pinned by path."""
        if _is_version(pinned):
            return True
        is_written_out = any(line.address and line.name == package for line in self.asked.pip.requirements)
        return (
            pinned.startswith("file:") and not is_written_out and bool(_VERSION_IN_A_FILE_NAME.search(unquote(pinned)))
        )

    def _from_indexes(self, named: list[Row]) -> list[Row]:
        python = _conda_versions(self.pin)["python"]
        try:
            with solve.pip_solver(self.asked, python, self.recipe.target, self.cache) as solver:
                return self._ask(solver, named)
        except BakeryError as error:
            return [row.after(error) for row in named]

    def _ask(self, solver: PipSolver, named: list[Row]) -> list[Row]:
        try:
            newest = solver.newest([row.name for row in named])
        except BakeryError as error:
            # The solver gives up on all for one package that it cannot find, and names that one.
            words = set(re.findall(r"[\w.-]*\w", error.details))
            lost = [row for row in named if row.name in words] or named
            others = [row for row in named if row not in lost]
            return [row.after(error) for row in lost] + (self._ask(solver, others) if others else [])
        found = []
        for row in named:
            current = Version(str(row.current))
            if newest[row.name] > current:
                found.append(
                    self._judged(row, _down_by_series(solver, row.name, newest[row.name], current), "pip's indexes")
                )
            elif newest[row.name] < current and not current.is_prerelease:
                why = f"The indexes offer only up to {newest[row.name]}. It was withdrawn, or an index refused."
                found.append(replace(row, unknown=why, failed=True))
        return found

    def _judged(self, row: Row, newer: Iterator[str] | list[str], source: str) -> Row:
        def new_findings(version: str) -> list[Finding]:
            return beyond(self._findings(row, str(row.current)), self._findings(row, version))

        # The solver says why it holds a package back, as when the newest release needs a newer glibc.
        held_back = rf"(?<![\w.-]){re.escape(row.name)} \S+ \(not "
        notes = [remark for remark in self.fresh.remarks if re.search(held_back, remark)]
        return replace(row, source=source, notes=notes).judged(newer, new_findings)

    def _findings(self, row: Row, version: str) -> list[Finding]:
        """What `check` says of an env that pins this version of the package."""
        if not self.name.startswith("envs/"):
            return []
        conda = [f"{row.name}={version}"] if row.kind == "conda" else []
        pip = [option.line.text for option in self.asked.pip.options]
        if row.kind == "pip":
            pip.append(f"{row.name}=={version}")
        libraries = env_libraries.from_specs(self.name.removeprefix("envs/"), conda, pip, self.recipe.target)
        return [finding for heir in self.heirs for finding in rule_check.of_env(heir, libraries)]


def _conda_versions(pin: EnvironmentPin | Solution) -> dict[str, str]:
    return {package.name: package.version for package in map(CondaPackage.parse, pin.conda)}


def _is_version(pinned: str) -> bool:
    """Otherwise it is an address."""
    return pinned[0].isdigit()


def _short(pinned: str) -> str:
    """A pin's version. For an address, that is the version in the file's name, or else its end, such as a commit."""
    if _is_version(pinned):
        return pinned
    path = unquote(re.split("[?#]", pinned)[0])
    found = _VERSION_IN_A_FILE_NAME.search(path)
    return found[1] if found else re.split("[/@]", path)[-1]


def _down_by_series(solver: PipSolver, name: str, newest: Version, current: Version) -> Iterator[str]:
    """The newest release of each series, down to the current one. The rules tell no two of a series apart."""
    version = newest
    while version > current:
        yield str(version)
        if version.release[:2] <= current.release[:2]:
            return
        version = solver.newest([f"{name}<{version.major}.{version.minor}"])[name]
