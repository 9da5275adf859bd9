"""Solving conda and pip packages for the image's Python, architecture and glibc, not this machine's."""

import asyncio
import atexit
import hashlib
import os
import re
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bakery.catalog.component import Environment
from bakery.catalog.systems import MACHINE
from bakery.catalog.target import Target
from bakery.core import files, process, redact, secret_signs
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe import secret_values
from bakery.recipe.lock import addresses
from bakery.recipe.lock.packages import CHANNEL, CondaPackage
from bakery.recipe.model import Recipe

if TYPE_CHECKING:
    from rattler import RepoDataRecord

SUBDIR = {"x86_64": "linux-64", "arm64": "linux-aarch64"}
DEFAULT_PYTHON = "python=3.12"
# The glibc versions for which uv has a platform.
_MANYLINUX = (17, 28, *range(31, 41))


def pip_lines(environment: Environment) -> list[str]:
    """The env's pip specs and options, with requirements files read in."""
    lines = list(environment.pip)
    if environment.requirements:
        lines += _requirements(environment.requirements, ())
        secret_values.remember_those_in(lines)
    return lines


def _requirements(path: Path, trail: tuple[Path, ...]) -> list[str]:
    if path.resolve() in trail:
        raise BadInput(f"{path} includes itself.", "Remove that -r line.")
    lines = []
    for raw in files.read_text(path).replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        included = re.fullmatch(r"(?:-r|--requirement)[\s=]*(.+)", line)
        if included:
            lines += _requirements(path.parent / included[1], (*trail, path.resolve()))
        elif re.match(r"-[ec]|--editable|--constraint|[./]", line):
            remedy = "Name packages or URLs; copy local code with `files` and install it in a role."
            raise BadInput(f"{path}: '{line}' refers to this machine's files, which the builder lacks.", remedy)
        elif line:
            lines.append(line)
    return lines


def conda_specs(environment: Environment) -> list[str]:
    """The env's conda specs. One that asks for pip packages, or for nothing, gets Python and pip."""
    specs = list(environment.conda)
    names = {re.split(r"[^\w.-]", spec.rpartition("::")[2])[0] for spec in specs}
    if environment.pip or environment.requirements or not specs:
        specs += [spec for spec in (DEFAULT_PYTHON, "pip") if spec.partition("=")[0] not in names]
    return sorted(specs)


def cuda_for(recipe: Recipe, name: str) -> str | None:
    """The CUDA that the solver is told of. conda-forge offers its GPU builds only to a system that has one."""
    if recipe.components.cuda and name.startswith("envs/"):
        return recipe.components.cuda.release
    return None


def request(recipe: Recipe, name: str, wanted: Environment) -> str:
    """All that a solve depends on, in one line. A pin holds for as long as this stays the same."""
    parts = [*conda_specs(wanted), f"for {recipe.target.arch}", f"glibc {recipe.system.glibc}"]
    cuda = cuda_for(recipe, name)
    if cuda:
        parts.append(f"CUDA {cuda}")
    lines = pip_lines(wanted)
    if lines:  # as a digest, since they may name an index
        digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()
        parts.append(f"pip {digest[:12]}")
    return secret_signs.mask(", ".join(parts))


def conda_records(specs: Sequence[str], subdir: str, virtual: dict[str, str], cache: Path) -> list["RepoDataRecord"]:
    """conda-forge's packages for the specs, on a system with these virtual packages, such as `__glibc`."""
    import rattler
    from rattler import exceptions

    present = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in virtual.items()
    ]
    solving = rattler.solve(
        [CHANNEL],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
        virtual_packages=present,
    )
    # rattler's threads still hold Python objects just after a solve, and abort an interpreter that is exiting.
    atexit.unregister(time.sleep)
    atexit.register(time.sleep, 0.2)
    try:
        return asyncio.run(solving)
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        system = f"{subdir} with glibc {virtual['__glibc']}" if "__glibc" in virtual else subdir
        cause = f"{CHANNEL} has no packages for {', '.join(specs)} on {system}."
        details = "\n".join(str(error).splitlines()[:15])
        raise BadInput(cause, "Correct the names, or choose other versions.", details) from None
    except (exceptions.GatewayError, exceptions.FetchRepoDataError) as error:
        raise BakeryError(f"Cannot read {CHANNEL}'s index.", "Check the network.", str(error)) from None


def package_of(record: "RepoDataRecord") -> CondaPackage:
    """The pin of a solved package."""
    if not record.sha256:
        raise BadInput(f"{CHANNEL} lists no sha256 for {record.file_name}.", "Choose a newer version of it.")
    return CondaPackage(f"{CHANNEL}/{record.subdir}/{record.file_name}", record.sha256.hex())


def solve(environment: Environment, target: Target, cuda: str | None, cache: Path) -> tuple[list[str], list[str]]:
    """The conda and the pip lines of the lock."""
    virtual = {"__unix": "0", "__linux": "5.10", "__glibc": target.system.glibc}
    if cuda:
        virtual["__cuda"] = cuda
    lines = pip_lines(environment)
    variables = secret_values.require(secret_values.referenced(lines), "Solving the pip packages")
    secret_values.require_fit_for_addresses(lines, variables)
    records = conda_records(conda_specs(environment), SUBDIR[target.arch], virtual, cache)
    packages = sorted(map(package_of, records), key=lambda package: package.name)
    conda = [str(package) for package in packages]
    if not lines:
        return conda, []
    python = next(package.version for package in packages if package.name == "python")
    expanded = [addresses.expand(line, variables) for line in lines]
    pins = _solve_pip(expanded, _python_packages(records), python, target, cache)
    return conda, [addresses.for_lock(pin, lines, variables) for pin in pins]


def _python_packages(records: Sequence["RepoDataRecord"]) -> list[str]:
    """What conda installs for Python, as constraints: pip must keep these, and not replace them."""
    constraints = []
    for record in records:
        constraint = f"{record.name.normalized}=={record.version}"
        needs_python = any(need.split()[0] == "python" for need in record.depends)
        if needs_python and re.fullmatch(r"[a-z][\w.-]*==\d+(\.\d+)*", constraint):
            constraints.append(constraint)
    return constraints


def _solve_pip(lines: list[str], held: list[str], python: str, target: Target, cache: Path) -> list[str]:
    glibc = max(minor for minor in _MANYLINUX if minor <= int(target.system.glibc.partition(".")[2]))
    platform = f"{MACHINE[target.arch]}-manylinux_2_{glibc}"
    # The builder's pip has none of this machine's indexes, so the solver gets none either.
    env = {name: value for name, value in os.environ.items() if not re.match("UV_.*(INDEX|FIND_LINKS)", name)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "held.txt").write_text("\n".join(held))
        argv = [process.find("uv") or "uv", "pip", "compile", "-", "--format=pylock.toml", "--constraints=held.txt"]
        argv += [f"--python={sys.executable}", f"--python-version={python}", f"--python-platform={platform}"]
        argv += ["--no-config", "--quiet", "--no-python-downloads", "--index-strategy=unsafe-best-match"]
        # uv's cache keeps the addresses that it fetched.
        has_secret = any(redact.text(line) != line for line in lines)
        argv.append(f"--cache-dir={Path(folder if has_secret else cache, 'uv')}")
        # Wheels first: on an old glibc the newest release often has only sources, which would not compile.
        for wheels_only in (["--only-binary=:all:"], []):
            done = process.run([*argv, *wheels_only], check=False, cwd=Path(folder), env=env, stdin="\n".join(lines))
            if done.returncode == 0:
                return sorted(_pip_line(package) for package in tomllib.loads(done.stdout).get("packages", []))
    cause = f"Cannot solve the pip packages for Python {python} on {platform}."
    raise BadInput(cause, "Correct the names, or choose other versions.", process.tail(done.stderr))


def _pip_line(package: files.Json) -> str:
    """The lock's line for one package of a pylock.toml."""
    name = package["name"]
    if "vcs" in package:
        vcs = package["vcs"]
        inside = f"#subdirectory={vcs['subdirectory']}" if "subdirectory" in vcs else ""
        return f"{name} @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}{inside}"

    archive = package.get("archive")
    if archive:
        downloads = [archive]
    elif package.get("wheels"):
        downloads = package["wheels"]
    else:
        downloads = [package.get("sdist", {})]
    hashes = sorted(download["hashes"]["sha256"] for download in downloads if "sha256" in download.get("hashes", {}))
    if not hashes or (archive and "url" not in archive):
        raise BadInput(f"{name} has no download with a sha256.", "Take it from an index that lists one.")
    requirement = f"{name} @ {archive['url']}" if archive else f"{name}=={package['version']}"
    return " ".join([requirement, *(f"--hash=sha256:{digest}" for digest in hashes)])
