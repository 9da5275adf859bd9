"""Solving conda and pip packages for the image's Python, architecture and glibc, not this machine's."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bakery.catalog.component import Environment
from bakery.catalog.target import Target
from bakery.core import download, redact, secret_signs
from bakery.core.errors import BadInput
from bakery.recipe import secret_values
from bakery.recipe.lock import addresses, conda_solver, installable, logins, specs
from bakery.recipe.lock.conda_solver import Unreadable
from bakery.recipe.lock.packages import CHANNEL, SUBDIR, CondaPackage
from bakery.recipe.lock.specs import DEFAULT_PYTHON, Specs
from bakery.recipe.model import Recipe

if TYPE_CHECKING:
    from rattler import RepoDataRecord

    from bakery.recipe.lock.pip_solver import PipSolver


@dataclass(frozen=True)
class Solution:
    """The lines of an env in the lock, and what the user should hear of how they came about."""

    conda: tuple[str, ...]
    pip: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()  # the pip packages for which the builder needs a compiler
    remarks: list[str] = field(default_factory=list)


def pip_lines(environment: Environment) -> list[str]:
    """The env's pip options, requirements and constraints, with its files read in."""
    return specs.of(environment).pip_lines()


def cuda_for(recipe: Recipe, name: str) -> str | None:
    """The CUDA that the solver is told of. conda-forge offers its GPU builds only to a system that has one."""
    if recipe.components.cuda and name.startswith("envs/"):
        return recipe.components.cuda.release
    return None


def request(recipe: Recipe, name: str, wanted: Environment) -> str:
    """All that a solve depends on, in one line. A pin holds for as long as this stays the same."""
    found = specs.of(wanted)
    lines = [*(option.line for option in found.pip.options), *found.pip.requirements]
    constraints = [f"constraint {line.text}" for line in found.pip.constraints]
    return _request(recipe, name, found, [line.text for line in lines] + constraints)


def is_current(pinned_request: str, recipe: Recipe, name: str, wanted: Environment) -> bool:
    """Whether a pin answers what the recipe asks now. Release 0.1.0 hashed pip's lines with all their spaces."""
    if pinned_request == request(recipe, name, wanted):
        return True
    found = specs.of(wanted)
    # A line with several options is there once for each.
    as_written = [written for _, written in dict.fromkeys((line.where, line.written) for line in found.pip.lines())]
    return not found.pip.constraints and pinned_request == _request(recipe, name, found, as_written)


def _request(recipe: Recipe, name: str, found: Specs, lines: list[str]) -> str:
    parts = [*found.conda_specs(), f"for {recipe.target.arch}", f"glibc {recipe.system.glibc}"]
    cuda = cuda_for(recipe, name)
    if cuda:
        parts.append(f"CUDA {cuda}")
    if found.channels != [CHANNEL]:
        parts.append(f"from {' '.join(found.channels)}")
    if lines:  # as a digest, since they may name an index
        digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()
        parts.append(f"pip {digest[:12]}")
    return secret_signs.mask(", ".join(parts))


def solve(environment: Environment, target: Target, cuda: str | None, cache: Path) -> Solution:
    """The env's packages, at the newest versions that go together and that the builder can install."""
    from bakery.recipe.lock.negotiation import Negotiation

    found = specs.of(environment)
    lines = found.pip_lines()
    variables = _variables(found)
    _require_local_channels(found)

    virtual = {"__unix": "0", "__linux": "5.10", "__glibc": target.system.glibc}
    if cuda:
        virtual["__cuda"] = cuda
    solve_from = partial(_solve_conda, SUBDIR[target.arch], virtual, cache)
    solve_conda = partial(solve_from, found)
    try:
        records = solve_conda(())
    except Unreadable as error:
        _say_whether_it_is_needed(error, found, solve_from)
        raise
    if not found.pip.requirements:
        return Solution(tuple(map(str, _packages(records))), remarks=_remarks(found))

    installable.require_working_pip(found, _packages(records))
    python = next(str(record.version) for record in records if record.name.normalized == "python")
    with pip_solver(found, python, target, cache) as solver:
        negotiation = Negotiation(found, records, solve_conda, solver, cache)
        pins = sorted(solver.pin(package) for package in negotiation.settle())
    conda = _packages(negotiation.records)
    installable.require_working_pip(found, conda)
    pip = [addresses.for_lock(pin, lines, variables) for pin in pins]
    remarks = [*_remarks(found), *negotiation.remarks, *installable.wheels_for_another_torch(conda, pip)]
    remarks += logins.of_this_machine(found.pip, pip, variables)
    return Solution(tuple(map(str, conda)), tuple(pip), tuple(sorted(negotiation.compiled)), remarks)


def _variables(found: Specs) -> dict[str, str]:
    """The values of the variables that the pip lines name."""
    lines = found.pip_lines()
    variables = secret_values.require(secret_values.referenced(lines), "Solving the pip packages")
    secret_values.require_fit_for_addresses(lines, variables)
    installable.require_trusted_indexes(found, variables)
    return variables


@contextmanager
def pip_solver(found: Specs, python: str, target: Target, cache: Path) -> Iterator["PipSolver"]:
    """A solver with the env's indexes, which leaves none of their secrets on disk."""
    from bakery.recipe.lock.pip_solver import PipSolver

    variables = _variables(found)
    expanded = [addresses.expand(line, variables) for line in found.pip_lines()]
    # uv's cache keeps the addresses that it fetched.
    has_secret = any(redact.text(line) != line for line in expanded)
    with tempfile.TemporaryDirectory() as scratch:
        yield PipSolver(found.pip, variables, python, target, Path(scratch), Path(scratch) if has_secret else cache)


def _packages(records: Sequence["RepoDataRecord"]) -> list[CondaPackage]:
    return sorted(map(conda_solver.package_of, records), key=lambda package: package.name)


def _remarks(found: Specs) -> list[str]:
    remarks = [f"{line.where}: -e is dropped: the pinned commit is installed as a copy." for line in found.pip.editable]
    for option in found.pip.options:
        if option.name == "--use-feature":
            remarks.append(f"{option.line} is dropped, since pip does not do the solving.")
    return remarks


def _require_local_channels(found: Specs) -> None:
    for folder in filter(None, map(download.local_path, found.channels)):
        if not (folder / "noarch" / "repodata.json").exists():
            cause = f"The channel {folder} has no noarch/repodata.json."
            raise BadInput(cause, "Paths are relative to the file that has them. `conda index` writes that file.")


def _say_whether_it_is_needed(error: Unreadable, found: Specs, solve_from: Callable[[Specs], object]) -> None:
    """Add the channel's line to the error. It is never left out unasked, since the others' builds may differ."""
    if place := found.channel_places.get(error.channels[0]):
        error.message = f"{place}: {error.message}"
    lost = list(error.channels)
    while others := [channel for channel in found.channels if channel not in lost]:
        try:
            solve_from(replace(found, channels=others))
        except Unreadable as also:
            lost += also.channels
        except BadInput:
            error.remedy += f" The env cannot be solved from {', '.join(others)} alone."
            return
        else:
            error.remedy += f" Or remove {' and '.join(lost)}: the env can be solved from {', '.join(others)} alone."
            return


def _solve_conda(
    subdir: str, virtual: dict[str, str], cache: Path, found: Specs, constraints: Sequence[str] = ()
) -> list["RepoDataRecord"]:
    def records(wanted: list[str]) -> list["RepoDataRecord"]:
        return conda_solver.records(wanted, subdir, virtual, cache, found.channels, constraints)

    for line in found.conda:
        conda_solver.require_valid(line)
    try:
        return records(found.conda_specs())
    except BadInput as error:
        if DEFAULT_PYTHON not in found.implied or "python" not in error.details:
            raise _with_places(error, found) from None
    # The named packages need another Python than the default.
    try:
        return records(["python" if spec == DEFAULT_PYTHON else spec for spec in found.conda_specs()])
    except BadInput as error:
        raise _with_places(error, found) from None


def _with_places(error: BadInput, found: Specs) -> BadInput:
    """The solver's error, with the lines of the file that it speaks of, and the likely remedy."""
    words = set(re.findall(r"[\w.-]*\w", error.details))
    lines = [line for line in found.conda if line.folder and specs.conda_name(line.text) in words]
    remedy = error.remedy
    if "__cuda" in words:
        remedy = "GPU builds are offered only to a recipe that has the component `cuda`. Add it, or raise its version."
    elif any(line.text.count("=") == 2 and "==" not in line.text for line in lines):
        remedy = "An export's builds exist only for its platform and channels: try `conda env export --from-history`."
    if found.in_place_of_defaults:
        remedy += f" {CHANNEL} stands in for `defaults`; to use Anaconda's packages, list its channel's address."
    return BadInput(error.message, remedy, "\n".join([*map(str, lines[:10]), error.details]))
