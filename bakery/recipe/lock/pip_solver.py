"""Solving pip packages with uv, for the image's Python, architecture and glibc."""

import os
import re
import sys
import tomllib
import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import CompletedProcess

from packaging.version import Version

from bakery.catalog.systems import MACHINE
from bakery.catalog.target import Target
from bakery.core import files, process
from bakery.core.errors import BadInput
from bakery.recipe.lock import addresses, build_environment, requirements
from bakery.recipe.lock.pip_package import CONDA, Answer, Package, local_file, older_in
from bakery.recipe.lock.requirements import Line, PipSpecs

# The glibc versions for which uv has a platform.
_MANYLINUX = (17, 28, *range(31, 41))
_INDEXES = ("--index-url", "--extra-index-url", "--find-links")


@dataclass(frozen=True)
class Terms:
    """What one run of the solver is told beside the requirements."""

    installed: Mapping[str, Version] = field(default_factory=dict)  # kept where the requirements allow
    from_index: Collection[str] = ()  # of those, the ones whose metadata the index gives
    held: Collection[str] = ()  # of those, the ones that must stay
    wheels_only: Collection[str] = ()
    interpreter: str = sys.executable  # it runs the setup.py of a package that lists no dependencies otherwise


@dataclass(frozen=True)
class _Question:
    """The inputs of one run of uv."""

    lines: list[str]
    options: list[str]
    constraints: list[str] = field(default_factory=list)
    preferred: Mapping[str, str] = field(default_factory=dict)
    interpreter: str = sys.executable


class Unsolvable(BadInput):
    """uv has failed. `details` is what it said."""

    @property
    def unbuilt(self) -> str | None:
        """The package whose setup.py has failed, if that is the cause."""
        found = re.search(r"Failed to (?:download and )?build `([^`]+)`", self.details)
        return found[1] if found and re.search("build backend|build-system|`build`", self.details) else None

    @property
    def is_about_packages(self) -> bool:
        """Whether there is no answer, as opposed to a server or a repository that could not be read."""
        return "No solution found" in self.details or self.unbuilt is not None


@dataclass(frozen=True)
class PipSolver:
    """Runs uv on one env's requirements. `folder` is for scratch files."""

    specs: PipSpecs
    variables: Mapping[str, str]
    python: str
    target: Target
    folder: Path
    cache: Path
    any_glibc: bool = False

    @property
    def glibc(self) -> int:
        """The minor version of the image's glibc."""
        return int(self.target.system.glibc.partition(".")[2])

    @property
    def platform(self) -> str:
        glibc = max(minor for minor in _MANYLINUX if self.any_glibc or minor <= self.glibc)
        return f"{MACHINE[self.target.arch]}-manylinux_2_{glibc}"

    def on_newest_glibc(self) -> "PipSolver | None":
        """A solver for a system that has every wheel. None if this is one."""
        newest = replace(self, any_glibc=True)
        return None if newest.platform == self.platform else newest

    def solve(self, terms: Terms) -> tuple[Answer, set[str]]:
        """The packages, and those of conda's that are asked for with an extra, which a placeholder lacks."""
        question = self._question(terms)
        answer, said = self._compile(question)
        # uv takes an older release of one package to keep the installed version of another. pip upgrades that one.
        if floors := self._floors(question, terms, answer):
            answer, said = self._with_floors(question, terms, floors, answer) or (answer, said)
        return answer, set(re.findall(rf"`([\w.-]+)==[^`]+\+{CONDA}` does not have an extra", said))

    def _floors(self, question: _Question, terms: Terms, answer: Answer) -> list[str]:
        """A constraint for each package of the answer that would be newer if conda's packages had no say."""
        limited = {line.name for line in self.specs.requirements + self.specs.constraints if line.text != line.name}
        movable = terms.installed.keys() - set(terms.held) - limited
        if not movable & answer.keys():
            return []
        (self.folder / "excludes.txt").write_text("\n".join(sorted(movable)))
        try:
            free, _ = self._compile(replace(question, options=[*question.options, "--excludes=excludes.txt"]))
        except Unsolvable:
            return []
        return [f"{name}>={free[name].release}" for name in older_in(free, answer) if name not in terms.installed]

    def _with_floors(
        self, question: _Question, terms: Terms, floors: list[str], answer: Answer
    ) -> tuple[Answer, str] | None:
        """The answer with all of the floors, or else with those that take no other package back. None if none does."""
        with suppress(Unsolvable):
            return self._compile(replace(question, constraints=[*question.constraints, *floors]))
        kept = [f"{name}>={package.release}" for name, package in answer.items() if name not in terms.installed]
        best = None
        for floor in floors:
            with suppress(Unsolvable):
                best = self._compile(replace(question, constraints=[*question.constraints, *kept, floor]))
                kept.append(floor)
        return best

    def needers_of(self, name: str, terms: Terms) -> list[str]:
        """The packages of the answer that depend on this one. A pylock.toml does not tell."""
        listing = self._ask(self._question(terms), "--annotation-style=line").stdout
        found = re.search(rf"^{name}(?:==| @ ).*# via (.+)", listing, re.MULTILINE)
        return [needer for needer in found[1].split(", ") if not needer.startswith("-")] if found else []

    def _question(self, terms: Terms) -> _Question:
        constraints = [self._for_uv(line) for line in self.specs.constraints]
        preferred = {}
        for name, version in terms.installed.items():
            preferred[name] = str(version) if name in terms.from_index else f"{version}+{CONDA}"
            if name in terms.held:
                constraints.append(f"{name}=={preferred[name]}")
        options = [f"--find-links={self._write_placeholders(preferred)}"]
        options += [f"--only-binary={name}" for name in terms.wheels_only]
        lines = [self._for_uv(line) for line in self.specs.requirements]
        return _Question(lines, options, constraints, preferred, terms.interpreter)

    def pin(self, package: Package) -> str:
        """The package's line in the lock."""
        lines = [line for line in self.specs.requirements + self.specs.constraints if line.name == package.name]
        return package.pin({digest for line in lines for digest in line.hashes})

    def requirement_of(self, package: Package) -> str:
        """What asks for the package as the builder will. uv leaves an address's credentials out of its answer."""
        if package.is_from_an_index and (path := local_file(package.downloads[0])):
            return f"{package.name} @ {path.as_uri()}"
        return addresses.for_solver(package.requirement, [line.text for line in self.specs.lines()], self.variables)

    def as_on_the_builder(self, cache: Path) -> "PipSolver":
        """A solver without this machine's folders of packages, and with another cache."""
        options = [
            option
            for option in self.specs.options
            if option.name not in _INDEXES or requirements.local_path(option.value, option.line.folder) is None
        ]
        return replace(self, specs=replace(self.specs, options=options), cache=cache)

    def wheels_of(self, package: Package) -> Package | None:
        """The same release with its wheels, if it has any for this platform."""
        try:
            options = ["--no-deps", f"--only-binary={package.name}"]
            return self._compile(_Question([package.requirement], options))[0][package.name]
        except Unsolvable as error:
            if error.is_about_packages:
                return None
            raise

    def newest(self, wanted: list[str]) -> dict[str, Version]:
        """The newest release for each of these requirements, whatever it needs and whatever the env asks."""
        answer, _ = self._compile(_Question(wanted, ["--no-deps"]))
        return {name: package.version for name, package in answer.items() if package.version}

    def _ask(self, question: _Question, output: str) -> CompletedProcess[str]:
        (self.folder / "constraints.txt").write_text("\n".join(question.constraints))
        arguments = ["compile", "-", "--constraints=constraints.txt", output, *question.options]
        arguments.append(f"--python={question.interpreter}")
        arguments += [f"--python-version={self.python}", f"--python-platform={self.platform}"]
        return self.run_uv(arguments, question.lines, build_environment.variables())

    def _compile(self, question: _Question) -> tuple[Answer, str]:
        # uv keeps the versions that it finds in its output file, where it can.
        entries = [f'{{name = "{name}", version = "{version}"}}' for name, version in question.preferred.items()]
        output = self.folder / "pylock.toml"
        output.write_text(f'lock-version = "1.0"\ncreated-by = "bakery"\npackages = [{", ".join(entries)}]')
        done = self._ask(question, f"--output-file={output.name}")
        if done.returncode:
            cause = f"Cannot solve the pip packages for Python {self.python} on {self.platform}."
            without_progress = done.stderr[max(done.stderr.find("error:"), 0) :]
            raise Unsolvable(cause, details=without_progress)
        entries_found = tomllib.loads(output.read_text()).get("packages", [])
        return {entry["name"]: Package(self._with_whole_paths(entry)) for entry in entries_found}, done.stderr

    def _with_whole_paths(self, entry: files.Json) -> files.Json:
        """A pylock.toml's paths start at its own folder."""
        for file in [*entry.get("wheels", []), *(entry.get(kind, {}) for kind in ("sdist", "archive", "vcs"))]:
            if "path" in file:
                file["path"] = os.path.normpath(self.folder / file["path"])
        if "directory" in entry:
            cause = f"{entry['name']} is a folder of this machine, which has no checksum to pin."
            raise BadInput(cause, requirements.INSTALL_LOCAL_CODE)
        return entry

    def run_uv(
        self, arguments: Sequence[str], lines: Sequence[str], environ: Mapping[str, str], timeout: float | None = None
    ) -> CompletedProcess[str]:
        """Run `uv pip` on these lines, with the env's indexes."""
        # An isolated build would download the newest torch, of gigabytes, and compile for that and not for the env's.
        (self.folder / "build-constraints.txt").write_text("torch<0")
        argv = [process.find("uv") or "uv", "pip", *arguments, "--build-constraints=build-constraints.txt"]
        argv += ["--no-config", "--color=never", "--no-python-downloads", "--index-strategy=unsafe-best-match"]
        argv.append(f"--cache-dir={self.cache / 'uv'}")
        # uv passes over these two in a requirements file.
        if self.specs.values_of("--pre"):
            argv.append("--prerelease=allow")
        for host in self.specs.values_of("--trusted-host"):
            argv.append(f"--allow-insecure-host={addresses.expand(host, self.variables)}")
        env = {**environ, "UV_NO_WRAP": "1"}
        stdin = "\n".join([*self._option_lines(), *lines])
        return process.run(argv, check=False, cwd=self.folder, env=env, stdin=stdin, timeout=timeout)

    def _option_lines(self) -> list[str]:
        # To pip the last --index-url counts, and uv refuses a second.
        lines = {}
        for option in self.specs.options:
            value = addresses.expand(option.value, self.variables)
            if option.name in _INDEXES and (path := requirements.local_path(value, option.line.folder)):
                value = path.as_uri()
            if option.name in (*_INDEXES, "--no-index"):
                lines[option.name if option.name == "--index-url" else value] = f"{option.name} {value}"
            elif option.name in ("--no-binary", "--only-binary"):
                lines[option.line.text] = "\n".join(f"{option.name} {name}" for name in value.split(","))
        return list(lines.values())

    def _for_uv(self, line: Line) -> str:
        line = replace(line, text=addresses.expand(line.requirement, self.variables))
        if line.address and (path := requirements.local_path(line.address, line.folder)):
            if not path.exists():
                remedy = "Paths are relative to the file that has them. `pip list --format=freeze` writes none."
                raise BadInput(f"{line.where}: there is no file {requirements.shown(path)}.", remedy)
            return line.text.replace(line.address, path.as_uri())
        return line.text

    def _write_placeholders(self, versions: Mapping[str, str]) -> Path:
        """Empty wheels for conda's packages. PyPI's copy would bring dependencies that conda's has no use for."""
        folder = self.folder / "installed"
        folder.mkdir(exist_ok=True)
        for stale in folder.iterdir():
            stale.unlink()
        for name, version in versions.items():
            if version.endswith(f"+{CONDA}"):
                stem = f"{name.replace('-', '_')}-{version}"
                with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
                    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                    wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
                    wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
                    wheel.writestr(f"{stem}.dist-info/RECORD", "")
        return folder
