"""An installed Ansible collection: its version, its plugins, and the collections that it needs."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bakery.core import trees
from bakery.recipe.dependencies import tasks
from bakery.recipe.dependencies.contents import Contents

# These are most of a published collection's files, and no play runs them.
LATITUDE = trees.Latitude(("tests", "docs", "changelogs", ".github", ".azure-pipelines", ".venv", ".tox", ".ansible"))
BUILT_IN = ("ansible.builtin", "ansible.legacy")

_FULL_NAME = re.compile(r"(?<![\w.])([A-Za-z_]\w*\.[A-Za-z_]\w*)\.(\w+(?:\.\w+)*)", re.ASCII)
_IMPORT = re.compile(r"ansible_collections\.(\w+\.\w+)(?:\.plugins\.module_utils(?:\.| import )([\w.]+))?")
# Not indented, so not inside a `try`.
_PLAIN_IMPORT = re.compile(r"^(?:from|import) ansible_collections\.(\w+\.\w+)\.?([\w.]*)", re.MULTILINE)
# A plugin that runs on this machine can call another by name, and takes options from `extends_documentation_fragment`.
_CALLED = re.compile(r"""(?:['"]|extends_documentation_fragment: |^ +- )(\w+\.\w+)\.[\w.]+(?:['"]|$)""", re.MULTILINE)
_RUNS_HERE = ("action", "lookup", "filter", "test")


def split(name: str) -> tuple[str, str] | None:
    """The collection and the rest of a full name such as `community.general.timezone`."""
    parts = _FULL_NAME.fullmatch(name)
    return (parts[1], parts[2]) if parts else None


def full_names_in(text: str) -> list[tuple[str, str]]:
    """All in a text that has the shape of a full name, split."""
    return _FULL_NAME.findall(text)


def imported_by(contents: Contents) -> set[tuple[str, str]]:
    """The collections that the Python files of a role or collection import, each with the `module_utils` if any."""
    sources = (name for name in contents.files if name.endswith(".py"))
    return {found for source in sources for found in _IMPORT.findall(contents.text(source))}


@dataclass(frozen=True)
class Collection:
    """A collection on this machine."""

    name: str
    contents: Contents

    @cached_property
    def _about(self) -> dict[Any, Any]:
        """An installed collection has MANIFEST.json, and a checkout has galaxy.yml."""
        if "MANIFEST.json" not in self.contents.files:
            return self._yaml("galaxy")
        try:
            return tasks.as_map(tasks.as_map(json.loads(self.contents.text("MANIFEST.json"))).get("collection_info"))
        except ValueError:
            return {}

    @cached_property
    def _routes(self) -> dict[Any, Any]:
        return tasks.as_map(self._yaml("meta/runtime").get("plugin_routing"))

    def _yaml(self, stem: str) -> dict[Any, Any]:
        name = self.contents.first(stem)
        return tasks.as_map(tasks.data_of(self.contents.read(name))) if name else {}

    @property
    def version(self) -> str | None:
        """Its version, if it states one."""
        return str(self._about["version"]) if self._about.get("version") else None

    def declared(self) -> list[str]:
        """The collections that it says it depends on, but for those that it gives by an address."""
        names = map(str, tasks.as_map(self._about.get("dependencies")))
        return [name for name in names if ":" not in name and "/" not in name]

    def redirects(self, plugin: str) -> list[str]:
        """The full names to which plugins of this name, of any kind, have moved."""
        entries = (tasks.as_map(tasks.as_map(routes).get(plugin)) for routes in self._routes.values())
        return [entry["redirect"] for entry in entries if isinstance(entry.get("redirect"), str)]

    def redirect(self, kind: str, plugin: str) -> str | None:
        """The full name to which a plugin of this kind has moved."""
        target = tasks.as_map(tasks.as_map(self._routes.get(kind)).get(plugin)).get("redirect")
        return target if isinstance(target, str) else None

    def has_module(self, name: str) -> bool:
        """Whether a task can name this module of it."""
        is_routed = self.redirect("modules", name) or self.redirect("action", name)
        stems = tuple(f"plugins/{kind}/{name}" for kind in ("modules", "action"))
        return bool(is_routed) or any(file.partition(".")[0] in stems for file in self.contents.files)

    def required_by(self, kind: str, plugin: str) -> list[str]:
        """The collections without which a plugin cannot be imported."""
        required = []
        modules = [f"plugins.{kind}.{plugin}"]
        for module in modules:
            file = f"{module.replace('.', '/')}.py"
            imports = _PLAIN_IMPORT.findall(self.contents.text(file)) if file in self.contents.files else []
            for name, imported in imports:
                if name != self.name:
                    required.append(name)
                elif imported not in modules:
                    modules.append(imported)
        return required

    def called_by(self, plugin: str) -> list[str]:
        """The collections whose plugins a plugin of this name may call."""
        files = [f"plugins/{kind}/{plugin.replace('.', '/')}.py" for kind in _RUNS_HERE]
        texts = [self.contents.text(file) for file in files if file in self.contents.files]
        return [name for text in texts for name in _CALLED.findall(text)]
