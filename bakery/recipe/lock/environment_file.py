"""conda's environment.yml, as CEP 24 describes it."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bakery.core import secret_signs, yamlfile
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import KeyPath
from bakery.core.yamlfile import YamlDocument
from bakery.recipe.lock import requirements, selectors
from bakery.recipe.lock.packages import SUBDIR
from bakery.recipe.lock.requirements import Line

_KEYS = ("name", "prefix", "channels", "dependencies", "variables", "platforms")


@dataclass(frozen=True)
class Caveat:
    """A part of a file that is not honoured as it stands."""

    message: str
    remedy: str


@dataclass
class EnvironmentFile:
    """What the file asks for on one architecture."""

    channels: list[Line] = field(default_factory=list)
    conda: list[Line] = field(default_factory=list)
    pip: list[Line] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    own_names: list[Line] = field(default_factory=list)  # `name` and `prefix`
    caveats: list[Caveat] = field(default_factory=list)


@functools.lru_cache(maxsize=32)  # a build asks many times, and an export has hundreds of lines
def parse(path: Path, text: str, arch: str) -> EnvironmentFile:
    _require_not_a_list_of_packages(path, text)
    return _Parser(yamlfile.read(path, text), text.split("\n"), path.parent, arch).parse()


def _require_not_a_list_of_packages(path: Path, text: str) -> None:
    if re.search(r"""^[^#\n]*\w["']?\s*:(\s|$)""", text, re.MULTILINE):
        return
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and not line.startswith("#"):
            where = f"{requirements.shown(path)}:{number}"
            requirements.require_no_conda_list(line, where)
            cause = f"{where}: this looks like a pip requirements file, not a conda environment.yml."
            raise BadInput(cause, "Name it under the env's `requirements`.")


@dataclass(frozen=True)
class _Parser:
    document: YamlDocument
    lines: list[str]
    folder: Path
    arch: str
    found: EnvironmentFile = field(default_factory=EnvironmentFile)

    def parse(self) -> EnvironmentFile:
        data = self.document.data
        if not data.get("dependencies"):
            where = self.document.where(("dependencies",))
            raise BadInput(f"{where}: the file lists no `dependencies`.", "List the env's packages under that key.")
        for key in data:
            if key == "pip":
                message = "a `pip` outside `dependencies` is not read, so its packages are left out."
                self._caveat((key,), message, "Make it an item of `dependencies`, as `- pip:`.")
            elif key not in _KEYS:
                self._caveat((key,), f"the key `{key}` is not read.", f"Remove it. {suggest(key, _KEYS)}")
            elif key in ("name", "prefix") and data[key]:
                self.found.own_names.append(Line(key, self.document.where((key,))))
        for path, channel in self._items(("channels",), data.get("channels")):
            self.found.channels.append(self._line(path, channel))
        for path, dependency in self._items(("dependencies",), data["dependencies"]):
            self._add_dependency(path, dependency)
        self._add_variables(data.get("variables") or {})
        self._check_platforms(data.get("platforms"))
        return self.found

    def _caveat(self, path: KeyPath, message: str, remedy: str) -> None:
        self.found.caveats.append(Caveat(f"{self.document.where(path)}: {message}", remedy))

    def _source_line(self, path: KeyPath) -> str:
        return self.lines[int(self.document.where(path).rpartition(":")[2]) - 1]

    def _is_selected(self, path: KeyPath) -> bool:
        selector = selectors.in_comment(self._source_line(path))
        return selector is None or selectors.holds(selector, self.arch, self.document.where(path))

    def _items(self, path: KeyPath, items: Any) -> Iterator[tuple[KeyPath, Any]]:
        """The items of a list that hold on this architecture."""
        if items is None:
            return
        if not isinstance(items, list):
            cause = f"{self.document.where(path)}: `{path[-1]}` is not a list."
            raise BadInput(cause, "Start each of its items with a dash and a space.")
        for index, item in enumerate(items):
            if item is not None and self._is_selected((*path, index)):
                yield (*path, index), item

    def _line(self, path: KeyPath, value: Any) -> Line:
        where = self.document.where(path)
        if isinstance(value, dict | list):
            raise BadInput(f"{where}: expected one line of text, such as `numpy=2.2`.", "Correct that line.")
        if re.search(r"\s-\s", str(value)):
            cause = f"{where}: the next line is indented further, which joins it to this one."
            raise BadInput(cause, "Indent the items of a list alike. pip's go under `- pip:`, with a colon.")
        return Line(" ".join(str(value).split()), where, folder=self.folder)

    def _add_dependency(self, path: KeyPath, dependency: Any) -> None:
        if not isinstance(dependency, dict):
            self.found.conda.append(self._line(path, dependency))
            return
        for key, value in dependency.items():
            where = self.document.where((*path, key))
            if selector := re.fullmatch(r"sel\((.+)\)", key):
                if selectors.holds(selector[1], self.arch, where):
                    self._add_dependency((*path, key), value)
            elif key == "pip":
                self._add_pip((*path, key), value)
            else:
                cause = f"{where}: `{key}:` is no part of `dependencies`; only `pip:` has a list of its own."
                raise BadInput(cause, f"Write a conda package as {key}=VERSION.")

    def _add_pip(self, path: KeyPath, items: Any) -> None:
        is_last = path[1] == len(self.document.data["dependencies"]) - 1
        if items is None and not is_last:
            self._caveat(path, "`pip:` is empty, so the lines after it are conda's.", "Indent pip's packages under it.")
        for place, item in self._items(path, items):
            self.found.pip.append(self._line(place, item))

    def _add_variables(self, variables: Any) -> None:
        if not isinstance(variables, dict):
            where = self.document.where(("variables",))
            raise BadInput(f"{where}: `variables` is not a map.", "Write each as `NAME: value`, without a dash.")
        for name, value in variables.items():
            path = ("variables", name)
            where = self.document.where(path)
            if not self._is_selected(path):
                continue
            if not (name.isidentifier() and name.isascii()) or isinstance(value, dict | list):
                raise BadInput(
                    f"{where}: a variable has a name of letters, digits and _, and one value.", "Correct it."
                )
            text = self._spelling(path, value)
            if text and (secret_signs.is_secret(name, text) or secret_signs.mask(text) != text):
                cause = f"{where}: {name} looks like a secret, and every user of the image could read it."
                raise BadInput(cause, "Remove it, and set it when your job starts.")
            if "'" in text:  # conda puts the value between single quotes as it is
                cause = f"{where}: conda cannot activate an env whose {name} has a single quote."
                raise BadInput(cause, "Set it under the recipe's `env`.")
            if name == "PATH":
                self._caveat(path, "conda does not let an env set PATH.", "Link your programs into /usr/local/bin.")
            else:
                self.found.variables[name] = text

    def _spelling(self, path: KeyPath, value: Any) -> str:
        """A variable's value as it was written: a program may tell True from true."""
        if isinstance(value, bool):
            written = re.search(rf"""{path[-1]}["']?\s*:\s*({value})""", self._source_line(path), re.IGNORECASE)
            return written[1] if written else str(value)
        return "" if value is None else str(value)

    def _check_platforms(self, platforms: Any) -> None:
        listed = [platform for _, platform in self._items(("platforms",), platforms)]
        subdir = SUBDIR[self.arch]
        if listed and subdir not in listed:
            message = f"`platforms` lacks the image's, {subdir}. The env is solved for it all the same."
            self._caveat(("platforms",), message, f"Add {subdir}.")
