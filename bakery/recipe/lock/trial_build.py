"""Building a package that has no wheel, here and now, to learn whether the builder could."""

import asyncio
import re
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bakery.core import files, process, progress
from bakery.core.errors import BadInput, BakeryError
from bakery.recipe.lock import build_environment, conda_solver
from bakery.recipe.lock.pip_package import Package
from bakery.recipe.lock.pip_solver import PipSolver

# A trial's PATH has only what every builder has, so that this machine's cargo or pg_config proves nothing.
_TOOLS = (
    "awk basename bash cat chmod cp cut date dirname env expr find grep gzip head id ln ls mkdir mktemp mv "
    "readlink realpath rm sed sh sort tail tar touch tr uname wc which xargs"
)
_BUILD_TOOLS = "ar as c++ cc clang clang++ cpp g++ gcc ld make nm ranlib strip xz"
_CHECKOUT_TOOLS = "git git-lfs ssh"
# The libraries that come with the compiler.
_RUNTIME = re.compile(r"(ld-linux[\w-]*|lib(c|m|dl|rt|util|pthread|gcc_s|gomp|stdc\+\+|python[\d.]+))\.so")
_LONGEST_SECONDS = 900

WAYS_OUT_FOR_TORCH = (
    "Name a wheel that was built for your torch, CUDA and Python (`NAME @ https://.../NAME.whl`), list conda-forge's "
    "package under `conda`, or run `pip install --no-build-isolation` in a script: see `bakery docs python`."
)


@dataclass(frozen=True)
class Failure:
    """Why a package did not build."""

    output: str
    while_solving: bool = False  # its setup.py did not even tell its dependencies

    @property
    def gist(self) -> str:
        """The end of the output, without a traceback's frames and without uv's advice on its own settings."""
        text = re.split(r"hint: (?:This error likely indicates that `|Build failures usually)", self.output)[0]
        return process.tail(re.sub(r'(?m)^( *)File ".*\n(\1 +\S.*\n)*', "", text), 15)

    @property
    def missing_module(self) -> str | None:
        """What its setup.py imports and an isolated build lacks. No compiler would help with that."""
        if re.search(r"torch ?<0|(?i:(requires?|install|without|import) (py)?torch)", self.output):
            return "torch"
        found = re.search(r"No module named '(\w+)", self.output)
        return found[1] if found else None

    def error(self, package: str, obstacle: str) -> BadInput:
        """The refusal of a package, as in `numpy 1.19.2`, that has no wheel for `obstacle`."""
        if self.missing_module == "torch":
            cause = f"{package} has no wheel for {obstacle} and builds against torch, which pip's isolated build lacks."
            return BadInput(cause, WAYS_OUT_FOR_TORCH)
        ways_out = "Choose a release or a Python that has a wheel, name a wheel, or list conda-forge's under `conda`."
        if self.missing_module:
            cause = f"{package} has no wheel for {obstacle}, and its build imports {self.missing_module} unasked."
            remedy = f"{ways_out} Or install it in a script, with `pip install --no-build-isolation`."
            return BadInput(cause, remedy, self.gist)
        if self.while_solving:
            cause = f"{package} has no wheel for {obstacle}, and its setup.py fails before it tells its dependencies."
            return BadInput(cause, f"{ways_out} Or install it in a script.", self.gist)
        name = package.split()[0]
        remedy = f"{ways_out} If the image has all that its build needs, add the line `--no-binary {name}`."
        return BadInput(f"{package} has no wheel for {obstacle}, and a trial build of it failed.", remedy, self.gist)


def attempt(solver: PipSolver, package: Package, python: str, with_compiler: bool) -> Failure | None:
    """Build and install one package as pip would, with this interpreter. None means that it worked."""
    progress.detail(f"Trying to build {package}")
    with tempfile.TemporaryDirectory(dir=solver.folder) as scratch:
        folder = Path(scratch)
        tools = _TOOLS.split()
        if with_compiler:
            tools += _BUILD_TOOLS.split()
        if package.is_a_checkout:
            tools += _CHECKOUT_TOOLS.split()
        env = build_environment.variables() | {"PATH": str(_link_tools(folder / "bin", tools))}
        arguments = ["install", "-r", "-", "--no-deps", f"--target={folder / 'site'}", f"--python={python}"]
        # In a cache of its own, since a wheel that an earlier run compiled would pass for one that needs no compiler.
        uncached = solver.as_on_the_builder(cache=folder)
        arguments.append(f"--no-binary={package.name}")
        done = uncached.run_uv(arguments, [solver.requirement_of(package)], env, _LONGEST_SECONDS)
        if done.returncode:
            _require_downloads(package, done.stderr)
            return Failure(done.stderr)
        if with_compiler and (libraries := _other_libraries(folder / "site")):
            return Failure(f"It links to {', '.join(libraries)}, which this machine has and the image may lack.")
    return None


def _require_downloads(package: Package, output: str) -> None:
    """A download that failed says nothing of the package, and must not move it back to an older release."""
    if "Failed to fetch" in output and "build backend" not in output:
        cause = f"Cannot download what the trial build of {package} needs."
        raise BakeryError(cause, "Check the network, and run the command again.", process.tail(output, 15))


def _link_tools(folder: Path, names: list[str]) -> Path:
    folder.mkdir()
    for name in names:
        if found := shutil.which(name):
            (folder / name).symlink_to(found)
    return folder


def _other_libraries(site: Path) -> list[str]:
    """The shared libraries that a built package needs, does not bring, and does not get with the compiler."""
    built = list(site.rglob("*.so*"))
    if not built or not shutil.which("readelf"):
        return []
    listing = process.run(["readelf", "--dynamic", *built], check=False).stdout
    needed = set(re.findall(r"\(NEEDED\).*\[(.+)\]", listing)) - {path.name for path in built}
    return sorted(library for library in needed if not _RUNTIME.match(library))


def interpreter(version: str, cache: Path) -> str:
    """A Python for this machine, of the env's minor version: old sources often build on no other."""
    import rattler

    series = ".".join(version.split(".")[:2])
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    if series == sysconfig.get_python_version() and has_headers:
        return sys.executable
    prefix = cache / "pythons" / series
    with files.locked(prefix.parent / f"{series}.lock"):
        if not (prefix / "whole").exists():
            progress.detail(f"Installing Python {series} for trial builds")
            virtual = {"__unix": "0", **({"__osx": "11.0"} if sys.platform == "darwin" else {"__glibc": "2.28"})}
            records = conda_solver.records([f"python={series}"], str(rattler.Subdir.current()), virtual, cache)
            asyncio.run(rattler.install(records, prefix, cache / "pythons" / "packages", show_progress=False))
            (prefix / "whole").touch()
    return str(prefix / "bin" / "python")
