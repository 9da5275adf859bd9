"""Bringing conda's and pip's packages to agree, on versions that the builder can install.

pip is asked first with no limit, as if it ran in the solved conda env. Each round then removes one obstacle: conda's
packages follow pip's needs where they can, and a package moves back only if its release cannot be built.
"""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from bakery.core import process
from bakery.core.errors import BadInput
from bakery.recipe.lock import installed, trial_build
from bakery.recipe.lock.installed import Installed
from bakery.recipe.lock.pip_package import Answer, Package, older_in
from bakery.recipe.lock.pip_solver import PipSolver, Terms, Unsolvable
from bakery.recipe.lock.requirements import Line, standard_name
from bakery.recipe.lock.specs import Specs, conda_name
from bakery.recipe.lock.trial_build import Failure

if TYPE_CHECKING:
    from rattler import RepoDataRecord


@dataclass
class Negotiation:
    """The state of one env's solving. Call `settle`; `records`, `compiled` and `remarks` then hold the rest."""

    specs: Specs
    records: list["RepoDataRecord"]
    solve_conda: Callable[[Sequence[str]], list["RepoDataRecord"]]  # with these constraints
    pip: PipSolver
    cache: Path

    compiled: set[str] = field(default_factory=set)  # the builder needs a compiler for these
    remarks: list[str] = field(default_factory=list)

    _conda_limits: dict[str, str] = field(default_factory=dict)
    _asked_of_conda: set[str] = field(default_factory=set)
    _held: dict[str, str] = field(default_factory=dict)  # conda's packages that cannot move, and why
    _replaced: set[str] = field(default_factory=set)
    _with_extras: set[str] = field(default_factory=set)
    _wheels_only: set[str] = field(default_factory=set)
    _buildable: dict[str, Package] = field(default_factory=dict)  # by requirement
    _passed_over: dict[str, tuple[Version, str]] = field(default_factory=dict)  # the newer version, and why
    _interpreter: str = sys.executable

    def settle(self) -> list[Package]:
        """The packages that pip is to install."""
        answer = self._ask_pip()
        while True:
            if package := self._first_at_odds_with_conda(answer):
                answer = self._reconcile(package, answer)
            elif package := self._first_without_a_wheel(answer):
                answer = self._provide(package, answer)
            else:
                break
        self._explain(answer)
        return [self._buildable.get(package.requirement, package) for package in self._for_pip(answer)]

    @property
    def _installed(self) -> dict[str, Installed]:
        found = installed.by_pip_name(self.records)
        return {name: package for name, package in found.items() if name not in self._replaced}

    def _for_pip(self, answer: Answer) -> list[Package]:
        """Of conda's packages, only pure ones that the requirements name stay pinned. pip finds them installed."""
        in_conda = self._installed
        return [
            package
            for name, package in answer.items()
            if name not in in_conda or (in_conda[name].is_pure and package.has_wheel and not package.is_placeholder)
        ]

    def _terms(self) -> Terms:
        in_conda = self._installed
        named = {line.name for line in self.specs.pip.requirements} - self._held.keys()
        named_and_pure = {name for name, package in in_conda.items() if package.is_pure and name in named}
        versions = {name: package.version for name, package in in_conda.items()}
        from_index = named_and_pure | self._with_extras
        return Terms(versions, from_index, set(self._held), set(self._wheels_only), self._interpreter)

    def _ask_pip(self) -> Answer:
        try:
            answer, with_extras = self.pip.solve(self._terms())
        except Unsolvable as error:
            if error.unbuilt:
                return self._ask_pip_without_building(error.unbuilt, error)
            raise self._with_places(error) from None
        if with_extras - self._with_extras:
            self._with_extras |= with_extras
            return self._ask_pip()
        return answer

    def _ask_pip_without_building(self, requirement: str, error: Unsolvable) -> Answer:
        """The package's setup.py did not even tell its dependencies."""
        if self._interpreter != self._envs_python:
            self._interpreter = self._envs_python
            return self._ask_pip()
        name, _, version = requirement.partition("==")
        failure = Failure(error.details, while_solving=True)
        if version and not failure.missing_module and (older := self._with_wheels_of(name)) and name in older:
            self._wheels_only.add(name)
            self._passed_over.setdefault(name, (Version(version), f"{name} {version} has no wheel and does not build"))
            return self._ask_pip()
        raise self._refusal(failure, name.partition(" @ ")[0], f"{name.partition(' @ ')[0]} {version}".strip())

    @cached_property
    def _envs_python(self) -> str:
        return trial_build.interpreter(self.pip.python, self.cache)

    def _with_places(self, error: Unsolvable) -> BadInput:
        """The error, with the lines of the user's that it speaks of."""
        said = process.tail(error.details, 30)
        lines = [line for line in self.specs.pip.requirements + self.specs.pip.constraints if _speaks_of(said, line)]
        details = "\n".join([*map(str, lines[:10]), said])
        reasons = [reason for name, reason in self._held.items() if re.search(rf"(?<![\w-]){name}(?![\w-])", said)]
        if reasons:
            cause = f"The pip packages conflict with conda's: {'; '.join(reasons)}."
            return BadInput(cause, "Change one of the two, or name the package to only one of conda and pip.", details)
        if error.is_about_packages:
            return BadInput(error.message, "Correct the names, or choose other versions.", details)
        return BadInput(error.message, "Check the addresses, their credentials and the network.", details)

    def _first_at_odds_with_conda(self, answer: Answer) -> Package | None:
        for name, theirs in self._installed.items():
            ours = answer.get(name)
            if ours and not ours.is_placeholder and not (ours.is_from_an_index and ours.version == theirs.version):
                return ours
        return None

    def _reconcile(self, package: Package, answer: Answer) -> Answer:
        """Move conda's package to the version that pip needs. Failing that, pip replaces it, or makes do with it."""
        if self._move_in_conda(package):
            return self._ask_pip()
        theirs = self._installed.get(package.name)
        if theirs is None:  # it has left the env, as other packages moved
            return self._ask_pip()
        reason = self._why_it_must_stay(theirs, package)
        if reason is None:
            self._replaced.add(package.name)
            self.remarks.append(f"pip's {package} replaces conda's {theirs.version}, since the channels lack it.")
            return self._ask_pip()
        if package.name in self._held:
            raise BadInput(f"pip's {package} conflicts with conda's: {reason}.", "Name it to only one of the two.")
        self._held[package.name] = reason
        limited = self._ask_pip()
        self._note_older(answer, limited, reason)
        return limited

    def _move_in_conda(self, package: Package) -> bool:
        """Whether conda has come nearer to the package's version. If it has tried before, it goes back."""
        theirs = self._installed[package.name]
        if package.version is None or package.version.local or not package.is_from_an_index:
            return False
        limits = {name: limit for name, limit in self._conda_limits.items() if name != theirs.conda_name}
        is_first_try = package.requirement not in self._asked_of_conda
        self._asked_of_conda.add(package.requirement)
        if is_first_try:
            # The nearest version, since a channel may lack the very one.
            limits[theirs.conda_name] = f"{'<=' if package.version < theirs.version else '>='}{package.version}"
        constraints = [f"python =={self.pip.python}", *(f"{name} {limit}" for name, limit in limits.items())]
        try:
            self.records = self.solve_conda(constraints)
        except BadInput:
            return False
        self._conda_limits = limits
        return is_first_try

    def _why_it_must_stay(self, theirs: Installed, ours: Package) -> str | None:
        """None if pip may put its own copy in place of conda's."""
        has = f"conda has {theirs.conda_name} {theirs.version}"
        for line in self.specs.conda:
            is_named = conda_name(line.text) == theirs.conda_name or standard_name(conda_name(line.text)) == ours.name
            if is_named and not (theirs.is_pure and installed.allows(line.text, theirs.conda_name, ours.version)):
                return f"{has}, as `{line.text}` in {line.where} asks"
        for record in self.records:
            for need in record.depends:
                if not installed.allows(need, theirs.conda_name, ours.version):
                    return f"{has}, as its {record.name.normalized} {record.version} needs `{need}`"
        return None

    def _first_without_a_wheel(self, answer: Answer) -> Package | None:
        for package in self._for_pip(answer):
            if not package.has_wheel and package.requirement not in self._buildable:
                return package
        return None

    def _provide(self, package: Package, answer: Answer) -> Answer:
        """Find a way to install a package that has no wheel for the image: build it, or move back to one that has."""
        forced = {standard_name(name) for value in self.specs.pip.values_of("--no-binary") for name in value.split(",")}
        if forced & {package.name, ":all:"}:
            return self._build_on_request(package, answer)
        newest = self.pip.on_newest_glibc()
        if newest and package.is_from_an_index and (with_wheels := newest.wheels_of(package)):
            return self._provide_for_old_glibc(with_wheels, answer)

        failure = self._try(package, with_compiler=False)
        if failure is None and not self.specs.pip.values_of("--prefer-binary"):
            return self._accept(package, answer)
        if failure and failure.missing_module:
            raise self._refusal(failure, package.name, str(package))
        # Other packages stay: one could go back for years, until it no longer depends on this one.
        older = self._with_wheels_of(package.name) if package.is_from_an_index else None
        if older and older_in(answer, older) == [package.name]:
            need = "needs a compiler" if failure else "--prefer-binary is set"
            return self._move_back(package, answer, f"{package} has no wheel for the image, and {need}")
        if failure:
            failure = self._try(package, with_compiler=True)
            if failure:
                raise self._refusal(failure, package.name, str(package))
            self.compiled.add(package.name)
        return self._accept(package, answer)

    def _build_on_request(self, package: Package, answer: Answer) -> Answer:
        """With --no-binary the user vouches for the image's tools and libraries, which cannot be seen from here."""
        failure = self._try(package, with_compiler=False)
        if failure and failure.missing_module:
            raise self._refusal(failure, package.name, str(package))
        self.compiled.add(package.name)
        return self._accept(package, answer)

    def _provide_for_old_glibc(self, package: Package, answer: Answer) -> Answer:
        """`package` has the wheels of newer systems. An old system's compiler is too old for it as well, as a rule."""
        if self._with_wheels_of(package.name):
            return self._move_back(package, answer, f"the wheels of {package} are for a newer glibc")
        # uv knows no platform between glibc 2.17 and 2.28.
        fitting = [wheel for wheel in package.downloads if _oldest_glibc(wheel.get("url", "")) <= self.pip.glibc]
        if fitting:
            return self._accept(Package(package.entry | {"wheels": fitting}), answer)
        if failure := self._try(package, with_compiler=False):
            raise self._refusal(failure, package.name, str(package))
        return self._accept(answer[package.name], answer)

    def _try(self, package: Package, with_compiler: bool) -> Failure | None:
        return trial_build.attempt(self.pip, package, self._envs_python, with_compiler)

    def _accept(self, package: Package, answer: Answer) -> Answer:
        self._buildable[package.requirement] = package
        return answer

    def _with_wheels_of(self, name: str) -> Answer | None:
        """The answer if that package must come as a wheel. None if there is no such answer."""
        try:
            return self.pip.solve(replace(self._terms(), wheels_only={*self._wheels_only, name}))[0]
        except Unsolvable as error:
            if error.is_about_packages:
                return None
            raise

    def _move_back(self, package: Package, answer: Answer, reason: str) -> Answer:
        self._wheels_only.add(package.name)
        older = self._ask_pip()
        self._note_older(answer, older, reason)
        return older

    def _refusal(self, failure: Failure, name: str, package: str) -> BadInput:
        error = failure.error(package, f"Python {self.pip.python} with glibc {self.pip.target.system.glibc}")
        lines = [line for line in self.specs.pip.requirements if line.name == name]
        if lines and lines[0].folder:
            error.message = f"{lines[0].where}: {error.message}"
        if not lines and (needers := self._needers(name, failure)):
            error.message += f" It is a dependency of {', '.join(needers)}."
        return error

    def _needers(self, name: str, failure: Failure) -> list[str]:
        if failure.while_solving:
            return re.findall(r"was included because `([\w.-]+)", failure.output)
        return self.pip.needers_of(name, self._terms())

    def _note_older(self, before: Answer, after: Answer, reason: str) -> None:
        for name in older_in(before, after):
            self._passed_over.setdefault(name, (before[name].release, reason))

    def _explain(self, answer: Answer) -> None:
        """Say which packages are older than pip would have them on a new system with a compiler, and why."""
        if newest := self.pip.on_newest_glibc():
            with suppress(Unsolvable):
                unlimited = newest.solve(self._terms())[0]
                self._note_older(unlimited, answer, "the newer ones, or what they need, are for a newer glibc")
        by_reason: dict[str, list[str]] = {}
        for package in self._for_pip(answer):
            newer, reason = self._passed_over.get(package.name, (None, ""))
            if newer and package.release < newer:
                by_reason.setdefault(reason, []).append(f"{package} (not {newer})")
        for reason, packages in by_reason.items():
            self.remarks.append(f"Locked {', '.join(packages)}, since {reason}.")
        self.compiled &= answer.keys()
        if self.compiled:
            self.remarks.append(f"The builder will install gcc and compile {', '.join(sorted(self.compiled))}.")


def _oldest_glibc(wheel: str) -> int:
    return min(map(int, re.findall(r"manylinux_2_(\d+)", wheel)), default=sys.maxsize)


def _speaks_of(message: str, line: Line) -> bool:
    subject = line.name or re.split(r"@[^/]*$|#", line.address or "")[0].removeprefix("git+")
    return re.search(rf"(?<![\w-]){re.escape(subject)}(?![\w-])", message) is not None
