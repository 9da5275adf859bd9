"""pip's requirements and constraints files, read as pip reads them."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakery.core import download, secret_signs
from bakery.core.errors import BadInput, suggest

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_WITH_A_VALUE = (
    *_SHORT.values(),
    "--extra-index-url",
    "--trusted-host",
    "--no-binary",
    "--only-binary",
    "--use-feature",
)
_FLAGS = ("--no-index", "--pre", "--prefer-binary", "--require-hashes")
# pip's command line has these, and its files do not.
_OF_THE_COMMAND = ("--no-deps", "--no-build-isolation", "--config-settings")
_OWN_COMMAND = "Remove it, or install the package with your own pip command in a script: see `bakery docs python`."
_HASH = re.compile(r"--hash[= ](\S+)")
_NAME_AT = re.compile(r"([\w.-]+) ?(\[[^]]*\])? ?@ ?(?=\S)")
_ADDRESS = re.compile(r"[\w+]+://|git\+git@|file:|[./~]|\$\{|\S+\.(whl|zip|tar\.gz)$")
_CONDA_LIST = re.compile(r"@EXPLICIT|[\w.-]+=[^=\s]+=[^=\s]+")
ARCHIVE = re.compile(r".*\.(whl|zip|tgz|tar\.\w+)")

INSTALL_LOCAL_CODE = "Copy your code with `files` and install it in a script, or name a wheel or a git+ address."


@dataclass(frozen=True)
class Line:
    """A requirement, a constraint, an option or a conda spec, and where it stands."""

    text: str  # without the spaces that mean nothing
    where: str
    written: str = ""  # with them, as release 0.1.0 hashed it
    folder: Path | None = None  # of its file; a line of the recipe has none

    def __str__(self) -> str:
        return f"{self.where}: {secret_signs.mask(self.requirement)}"

    @property
    def requirement(self) -> str:
        """The text without its hashes."""
        return _HASH.sub("", self.text).strip()

    @property
    def hashes(self) -> set[str]:
        return set(_HASH.findall(self.text))

    @property
    def address(self) -> str | None:
        """The URL or path, if the requirement has one."""
        named = _NAME_AT.match(self.requirement)
        rest = self.requirement[named.end() :] if named else self.requirement
        if named or _ADDRESS.match(rest):
            return re.split(r" ?; ", rest)[0]
        return None

    @property
    def name(self) -> str:
        """The package's name as PEP 503 spells it. A bare address has none."""
        if self.address and not _NAME_AT.match(self.text):
            return ""
        return standard_name(re.split(r"[^\w.-]", self.text)[0])


@dataclass(frozen=True)
class Option:
    """An option that holds for all of an env's pip packages."""

    name: str  # the long one
    value: str
    line: Line


@dataclass
class PipSpecs:
    """All that an env asks of pip."""

    requirements: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    editable: list[Line] = field(default_factory=list)  # the requirements that had -e

    def values_of(self, *names: str) -> list[str]:
        return [option.value for option in self.options if option.name in names]

    def lines(self) -> list[Line]:
        return [*(option.line for option in self.options), *self.requirements, *self.constraints]


def standard_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def shown(path: Path) -> Path:
    """A path as messages and the lock give it: from the project's folder, if it lies there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def local_path(address: str, folder: Path | None) -> Path | None:
    """The path that an address names, or None if it is a server's."""
    path = download.local_path(address)
    if path is None and re.match(r"[\w+]+://|\$\{", address):
        return None
    return (folder or Path.cwd()) / (path or Path(address).expanduser())


def without_spaces(spec: str) -> str:
    """A name and its versions, without spaces around the operators."""
    return re.sub(r" ?([=<>!~,]+) ?", r"\1", " ".join(spec.split()))


def require_no_conda_list(text: str, where: str) -> None:
    if _CONDA_LIST.fullmatch(text):
        cause = f"{where}: this is the output of `conda list`, which names no channels and mixes in pip's packages."
        raise BadInput(cause, "Write the env with `conda env export > environment.yml`, and name that under `file`.")


@dataclass(frozen=True)
class Reader:
    """Adds lines and files to `specs`. `read_text` gives a file's text."""

    specs: PipSpecs
    read_text: Callable[[Path], str]
    trail: tuple[Path, ...] = ()  # the files that led here
    constraining: bool = False

    def add_file(self, path: Path) -> None:
        inside = replace(self, trail=(*self.trail, path.resolve()))
        for number, text in _logical_lines(self.read_text(path)):
            where = f"{shown(path)}:{number}"
            if re.match(r"(name|channels|dependencies)\s*:(\s|$)", text):
                cause = f"{where}: this is a conda environment.yml, not a pip requirements file."
                raise BadInput(cause, "Name it under the env's `file`.")
            require_no_conda_list(text, where)
            inside.add_line(text, where, path.parent)

    def add_line(self, written: str, where: str, folder: Path | None) -> None:
        line = Line(" ".join(_without_comment(written).split()), where, written, folder)
        if line.text.startswith("-"):
            for option in _options(line):
                self._add_option(option)
        elif line.text:
            self._add_requirement(line)

    def _add_option(self, option: Option) -> None:
        if option.name == "--editable":
            self.specs.editable.append(self._add_requirement(replace(option.line, text=option.value)))
        elif option.name in ("--requirement", "--constraint"):
            self._include(option)
        else:
            self.specs.options.append(option)

    def _include(self, option: Option) -> None:
        line = option.line
        if line.folder is None:
            raise BadInput(f"{line}: a recipe's `pip` cannot name a file.", "Put the line in the env's `requirements`.")
        path = local_path(option.value, line.folder)
        if path is None:
            cause = f"{line}: a file on a server, or named by a variable, may change while the lock stays."
            raise BadInput(cause, "Save it beside this one, and give its path.")
        if not path.is_file():
            raise BadInput(f"{line}: there is no file {shown(path)}.", "Paths are relative to the file that has them.")
        if path.resolve() in self.trail:
            raise BadInput(f"{line}: {shown(path)} includes itself.", "Remove that line.")
        replace(self, constraining=option.name == "--constraint").add_file(path)

    def _add_requirement(self, line: Line) -> Line:
        _require_no_own_options(line)
        if line.address is None:
            _require_valid(line)
            versions, semicolon, marker = line.text.partition(";")
            line = replace(line, text=without_spaces(versions) + semicolon + marker)
        else:
            _require_installable_address(line, line.address)
        if self.constraining:
            self.specs.constraints.append(line)
        else:
            self.specs.requirements.append(line)
        return line


def _without_comment(text: str) -> str:
    return re.sub(r"(^|\s)#.*", "", text).strip()


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that says something, joined with those that continue it, and the number of its first."""
    start, joined = 1, ""
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        line = line.rstrip()
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line.removesuffix("\\") + " "
            continue
        if whole := _without_comment(joined + line):
            yield start, whole
        start, joined = number + 1, ""


def _options(line: Line) -> Iterator[Option]:
    """The options of a line, which may have several."""
    for text in re.split(r" (?=--?[a-z])", line.text):
        found = re.fullmatch(r"(--[\w-]+|-\w?)[ =]*(.*)", text)
        assert found
        name = _SHORT.get(found[1], found[1])
        if name in _OF_THE_COMMAND:
            raise BadInput(f"{line}: bakery cannot honour the option {name}.", _OWN_COMMAND)
        if name not in (*_WITH_A_VALUE, *_FLAGS):
            known = [*_WITH_A_VALUE, *_FLAGS]
            raise BadInput(f"{line}: bakery cannot honour the option {name}.", f"Remove it. {suggest(name, known)}")
        if bool(found[2]) != (name in _WITH_A_VALUE):
            raise BadInput(f"{line}: {name} takes {'no' if found[2] else 'a'} value.", "Correct that line.")
        if re.match(r"https?://\S+ ", found[2]):
            raise BadInput(f"{line}: {name} takes one address.", "Put what follows it on a line of its own.")
        yield Option(name, _unquoted(found[2]), line if text == line.text else replace(line, text=text))


def _unquoted(value: str) -> str:
    return shlex.split(value)[0] if re.fullmatch(r"\"[^\"\\]+\"|'[^']+'", value) else value


def _require_no_own_options(line: Line) -> None:
    found = re.search(r" (--[\w-]+|-[a-z])\b", line.requirement)
    if found is None:
        return
    if line.text.startswith(("pip ", "pip3 ", "python ")):
        raise BadInput(f"{line}: this is a command, not a requirement.", "Put each package and option on a line.")
    option = _SHORT.get(found[1], found[1])
    if option in (*_WITH_A_VALUE, *_FLAGS):
        raise BadInput(f"{line}: {option} cannot hold for one package alone.", "Put it on a line of its own.")
    raise BadInput(f"{line}: bakery cannot honour the option {option}.", _OWN_COMMAND)


def _require_valid(line: Line) -> None:
    from packaging.requirements import InvalidRequirement, Requirement

    if "${" in line.text:  # only the solver sees its value
        return
    try:
        Requirement(line.requirement)
    except InvalidRequirement as error:
        remedy = "Write one package to a line, as in `numpy==2.2.6` or `ray[default]>=2`."
        if re.fullmatch(r"[\w.-]+ ?= ?[\w.*]+", line.text):
            remedy = "A single = is conda's way; pip needs ==."
        elif line.text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            remedy = "The file has a merge conflict; resolve it."
        elif re.fullmatch(r"\[+[\w.-]+\]+", line.text):
            remedy = "This is TOML. Export it as a requirements file, as `uv export --no-emit-project` does."
        elif re.fullmatch(r"Package Version.*", line.text):
            remedy = "This is the table of `pip list`. Write the file with `pip list --format=freeze`."
        raise BadInput(f"{line}: this is not a pip requirement.", remedy, str(error).splitlines()[0]) from None


def _require_installable_address(line: Line, address: str) -> None:
    if re.match(r"(git\+)?git@", address):
        raise BadInput(f"{line}: pip cannot read this address.", "Write it as git+ssh://git@HOST/OWNER/REPOSITORY.")
    if re.match(r"(hg|svn|bzr)\+", address):
        raise BadInput(f"{line}: bakery pins checkouts of git alone.", "Name a wheel or an archive of the sources.")
    path = local_path(address.partition("#")[0], line.folder)
    if path is None:
        return
    if address.startswith("file:///") and not path.exists() and not ARCHIVE.fullmatch(path.name):
        cause = f"{line}: this folder does not exist. `pip freeze` writes such lines for conda's packages."
        raise BadInput(cause, "Write the file with `pip list --format=freeze`, or use `conda env export` and `file`.")
    if not ARCHIVE.fullmatch(path.name):
        raise BadInput(f"{line}: a folder of this machine has no version or checksum to pin.", INSTALL_LOCAL_CODE)
    if line.folder is None and not address.startswith(("/", "file:/")):
        raise BadInput(f"{line}: a recipe's `pip` cannot name a file.", "Put the line in the env's `requirements`.")
