"""The CUDA and NCCL that a conda env brings itself, and that its programs load in place of the image's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import unquote

from bakery.catalog.releases import FIRST_TORCH_WITH_CUDA_ON_ARM, TORCH_WHEELS
from bakery.catalog.target import Target
from bakery.core.errors import BadInput
from bakery.core.versions import at_least, before, numbers
from bakery.recipe.lock import solve, specs
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins
from bakery.recipe.lock.packages import CondaPackage, pip_name_and_version
from bakery.recipe.model import Recipe

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_RUNTIME_WHEEL = r"nvidia-cuda-runtime(-cu\d+)?|cuda-toolkit"
_NCCL_WHEEL = r"nvidia-nccl(-cu\d+)?"
# PyTorch names a build cu130 in a wheel's version and in its index's address, and cuda130 on conda-forge.
_BUILD = r"(?:cu(?:da)?(?P<major>\d{1,2})(?P<minor>\d)|cpu)(?!\d)"
# On its own channel the build is py3.11_cuda12.1_cudnn8.9.2_0.
_CONDA_BUILD = r"(?:py[\d.]+_)?(?:cuda(?P<major>\d{1,2})\.?(?P<minor>\d)|cpu)(?!\d)"


@dataclass(frozen=True)
class EnvLibraries:
    """The versions that one env brings. None means absent or not known."""

    name: str
    cuda: str | None = None
    nccl: str | None = None
    pytorch: bool = False
    cpu_only: bool = False  # its PyTorch is known to be built without CUDA
    certain: bool = True  # false where the solver has yet to choose PyTorch's release


def of(recipe: Recipe, pins: Mapping[str, Pins]) -> list[EnvLibraries]:
    """The libraries of each env of the chain: from its pins where they are current, and else from its specs."""
    found = []
    for link in recipe.chain:
        for key, wanted in link.environments().items():
            if not key.startswith("envs/"):
                continue
            try:
                asked = specs.of(wanted)
            except BadInput:
                continue  # pinning reports a file that cannot be used
            name = key.removeprefix("envs/")
            pin = pins[link.name].environments.get(key) if link.name in pins else None
            if pin and solve.is_current(pin.request, link, key, wanted):
                found.append(from_pin(name, pin))
            else:
                found.append(from_specs(name, asked.conda_specs(), _pip_lines(asked), link.target))
    return found


def _pip_lines(asked: specs.Specs) -> list[str]:
    """The options and requirements. A constraint stands for a requirement that gives only the name."""
    limits = {line.name: line.text for line in asked.pip.constraints}
    lines = [option.line.text for option in asked.pip.options]
    return lines + [limits.get(line.text, line.text) for line in asked.pip.requirements]


def from_pin(name: str, pin: EnvironmentPin) -> EnvLibraries:
    """What an env with these packages brings."""
    conda = {package.name: package for package in map(CondaPackage.parse, pin.conda)}
    pip = dict(map(pip_name_and_version, pin.pip))

    cuda = _newest(pip, _RUNTIME_WHEEL)
    nccl = _newest(pip, _NCCL_WHEEL)
    # cuda-version alone is only a constraint, which CPU packages bring too.
    if not cuda and "cuda-version" in conda and conda.keys() & {"cuda-cudart", "cudatoolkit", "nccl"}:
        cuda = conda["cuda-version"].version
    if not nccl and "nccl" in conda:
        nccl = ".".join(conda["nccl"].version.split(".")[:3])  # the fourth number is the package's revision

    env = EnvLibraries(name, cuda, nccl, pytorch="torch" in pip or "pytorch" in conda)
    if "pytorch" in conda:
        return _with_build(env, re.match(_CONDA_BUILD, conda["pytorch"].build))
    if "torch" not in pip:
        return env
    build = _wheel_build(pip["torch"])
    # PyPI's wheels name no build. Those without CUDA depend on none of NVIDIA's.
    if not build and not cuda and at_least(pip["torch"], "2.0") and "/" not in pip["torch"]:
        return replace(env, cpu_only=True)
    return _with_build(env, build)


def from_specs(name: str, conda_specs: Sequence[str], pip_lines: list[str], target: Target) -> EnvLibraries:
    """What an env with these specs brings, as far as that can be told without solving it."""
    requirements = _requirements(pip_lines)
    if "torch" in requirements:
        return _pip_torch(name, requirements["torch"], pip_lines, target)

    exact = {}
    for package, requirement in requirements.items():
        version = _exact_version(requirement)
        if version:
            exact[package] = version
    cuda = _newest(exact, _RUNTIME_WHEEL) or _conda_version(conda_specs, "(?:cuda-version|pytorch-cuda|cudatoolkit)")
    nccl = _newest(exact, _NCCL_WHEEL) or _conda_version(conda_specs, "nccl")
    for spec in conda_specs:
        if re.match(r"(.*::)?pytorch(-gpu)?([^\w-]|$)", spec):
            return _with_build(EnvLibraries(name, cuda, nccl, pytorch=True), re.search(_BUILD, spec))
    return EnvLibraries(name, cuda, nccl)


def _pip_torch(name: str, torch: "Requirement", lines: list[str], target: Target) -> EnvLibraries:
    """What the solver will choose for this requirement, as far as that can be told without it."""
    env = EnvLibraries(name, pytorch=True)
    if torch.url:
        return _with_build(env, _wheel_build(torch.url))

    series = _newest_series(torch, target)
    version = _exact_version(torch)
    if series and (target.arch == "x86_64" or at_least(series, FIRST_TORCH_WITH_CUDA_ON_ARM)):
        env = replace(env, cuda=TORCH_WHEELS[series].cuda, nccl=TORCH_WHEELS[series].nccl)
    certain = version is not None and series is not None and numbers(version)[:2] == numbers(series)[:2]

    build = _wheel_build(version or "")
    if build:
        certain = True
    else:
        build = _index_build(lines)
        # An extra index only competes with PyPI, and the newer release wins.
        if build and build["option"] in ("--index-url", "-i"):
            certain = True
    built = replace(_with_build(env, build), certain=certain)
    # The table's NCCL is that of one release for one CUDA.
    if build and (version is None or built.cuda != env.cuda):
        return replace(built, nccl=None)
    return built


def _newest_series(torch: "Requirement", target: Target) -> str | None:
    """The newest known series of PyPI's torch that fits the requirement and installs on the system."""
    installable = [series for series, wheel in TORCH_WHEELS.items() if at_least(target.system.glibc, wheel.glibc)]
    version = _exact_version(torch)
    if version:
        fitting = [series for series in installable if not before(version, series)]
    else:
        # No series has had a tenth patch release.
        fitting = [
            series for series in installable if any(f"{series}.{patch}" in torch.specifier for patch in range(10))
        ]
    return max(fitting, key=numbers, default=None)


def _wheel_build(version_or_url: str) -> re.Match[str] | None:
    return re.search(rf"\+{_BUILD}", unquote(version_or_url))


def _index_build(lines: list[str]) -> re.Match[str] | None:
    """The build that an option such as `--index-url .../whl/cu130` names."""
    for line in lines:
        found = re.match(rf"(?P<option>-[\w-]+)[ =].*/{_BUILD}(/|$)", line)
        if found:
            return found
    return None


def _with_build(env: EnvLibraries, build: re.Match[str] | None) -> EnvLibraries:
    if build is None:
        return env
    if build["major"] is None:
        return replace(env, cuda=None, nccl=None, cpu_only=True)
    return replace(env, cuda=f"{build['major']}.{build['minor']}")


def _requirements(lines: list[str]) -> dict[str, "Requirement"]:
    """The requirements by name. Options are left out, and lines with a marker, which only the solver can judge."""
    # Slow to import, and a locked env never needs them.
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    found = {}
    for line in lines:
        try:
            requirement = Requirement(line.partition(" --")[0].strip())
        except InvalidRequirement:
            continue
        if requirement.marker is None:
            found[str(canonicalize_name(requirement.name))] = requirement
    return found


def _exact_version(requirement: "Requirement") -> str | None:
    """The version in `==2.9.0`, and in `==2.9.*` too, since a series has one CUDA."""
    for clause in requirement.specifier:
        if clause.operator in ("==", "===") and re.match(r"\d+\.\d", clause.version):
            return clause.version
    return None


def _conda_version(specs: Sequence[str], package: str) -> str | None:
    """The package's version, where a spec fixes at least its first two numbers."""
    for spec in specs:
        found = re.fullmatch(rf"(?:.*::)?{package}[ =]+(\d+\.\d+(?:\.\d+)?)[\d.*]*(?:[ =].*)?", spec)
        if found:
            return found[1]
    return None


def _newest(versions: Mapping[str, str], names: str) -> str | None:
    """The newest version among the packages whose names match. One that comes from a URL has none to compare."""
    found = [version for name, version in versions.items() if re.fullmatch(names, name) and version[0].isdigit()]
    return max(found, key=numbers, default=None)
