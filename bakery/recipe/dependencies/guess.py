"""What a templated path or name may come to, as far as that can be told before the bake."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import nodes

from bakery.recipe.dependencies import tasks, templates
from bakery.recipe.dependencies.tasks import Task

UNKNOWN = "\0"  # stands for any text
PLAYBOOK_DIR = "/\1"  # the folder of the bake's playbook, which has no path yet

_MOST_VALUES = 200
_KEEP_A_PATH = ("expanduser", "realpath", "normpath", "string", "trim", "list", "flatten", "unique", "sort")
# These give paths, which are judged where the lookup stands.
_FINDERS = ("first_found", "fileglob", "community.general.filetree", "filetree")


@dataclass
class Guess:
    """Works out values for one place in a role. `is_sure` stays true for as long as the bake must use each of them."""

    given: Mapping[str, Any]  # the recipe's `vars`, `role_path` and `playbook_dir`
    defined: Mapping[str, Sequence[Any]]  # every value that a role gives to each variable
    task: Task | None = None
    is_sure: bool = True
    _open: set[str] = field(default_factory=set)

    def texts(self, written: Any) -> list[str]:
        """The texts that data or a Jinja node may come to, with lists flattened."""
        return [str(value) for value in self.items(written) if isinstance(value, str | int | float)]

    def items(self, written: Any, depth: int = 4) -> list[Any]:
        """The values that it may come to, with lists flattened. What is inside a map is not worked out yet."""
        found = []
        for value in self._values(written):
            if not isinstance(value, list | tuple):
                found.append(value)
            elif depth:
                for item in value:
                    found += self.items(item, depth - 1)
        return found[:_MOST_VALUES]

    def _values(self, written: Any) -> list[Any]:
        if isinstance(written, nodes.Node):
            return self._of_node(written)
        if not isinstance(written, str) or not templates.is_template(written):
            return [written]
        template = templates.parse(written.strip())
        if template is None or len(template.body) != 1 or not isinstance(template.body[0], nodes.Output):
            return [UNKNOWN]
        parts = template.body[0].nodes
        return self._of_node(parts[0]) if len(parts) == 1 else self._joined(parts)

    def _of_node(self, node: nodes.Node) -> list[Any]:
        match node:
            case nodes.Const():
                return [node.value]
            case nodes.TemplateData():
                return [node.data]
            case nodes.Name():
                return self._of_variable(node.name)
            case nodes.List() | nodes.Tuple():
                return [node.items]
            case nodes.Dict():
                return [{pair.key.value: pair.value for pair in node.items if isinstance(pair.key, nodes.Const)}]
            case nodes.Concat():
                return self._joined(node.nodes)
            case nodes.Add():
                return self._sum(node)
            case nodes.Getattr():
                return self._member(node.node, node.attr)
            case nodes.Getitem(arg=nodes.Const() as key):
                return self._member(node.node, key.value)
            case nodes.CondExpr():
                return self._any_of([node.expr1, node.expr2])
            case nodes.Filter():
                return self._filtered(node)
        return self._looked_up(node)

    def _of_variable(self, name: str) -> list[Any]:
        if name in self._open:
            return [UNKNOWN]
        self._open.add(name)
        try:
            if name in self.given:
                return [self.given[name]]
            if self.task and self.task.loop and name == _loop_variable(self.task):
                return self._of_loop(*self.task.loop)
            if self.task and name in self.task.variables:
                return self._any_of([self.task.variables[name]])
            return self._any_of(self.defined.get(name, [UNKNOWN]))
        finally:
            self._open.discard(name)

    def _of_loop(self, lookup: str, terms: Any) -> list[Any]:
        if lookup in ("list", "items"):
            return self.items(terms)
        if lookup == "dict":
            return [pair for value in self.items(terms) for pair in _pairs(value)]
        return [] if lookup in _FINDERS else [UNKNOWN]

    def _any_of(self, choices: Iterable[Any]) -> list[Any]:
        self.is_sure = False
        return [value for choice in choices for value in self._values(choice)][:_MOST_VALUES]

    def _joined(self, parts: Iterable[nodes.Node]) -> list[Any]:
        choices = [self.texts(part) for part in parts]
        if sum(len(texts) > 1 for texts in choices) > 1:  # not every combination need occur
            self.is_sure = False
        return ["".join(texts) for texts in itertools.islice(itertools.product(*choices), _MOST_VALUES)]

    def _sum(self, node: nodes.Add) -> list[Any]:
        sides = self._values(node.left) + self._values(node.right)
        return sides if any(isinstance(side, list) for side in sides) else self._joined([node.left, node.right])

    def _member(self, whole: nodes.Node, key: Any) -> list[Any]:
        found: list[Any] = []
        for value in self._values(whole):
            if not isinstance(value, dict):
                found.append(UNKNOWN)
            elif key in value:
                found += self._values(value[key])
        return found

    def _filtered(self, node: nodes.Filter) -> list[Any]:
        name = tasks.short_name(node.name)
        if name in ("default", "d"):
            return self._any_of([node.node, *node.args[:1]])
        if name == "ternary":
            return self._any_of(node.args)
        if name == "dict2items" and not node.args and not node.kwargs:
            return [_pairs(value) for value in self._values(node.node)]
        if name in _KEEP_A_PATH:
            return self._values(node.node)
        if name == "dirname":
            return [UNKNOWN if UNKNOWN in path else path.rpartition("/")[0] for path in self.texts(node.node)]
        if name == "path_join" and isinstance(node.node, nodes.List | nodes.Tuple):
            parts = [part for item in node.node.items for part in (nodes.Const("/"), item)]
            return self._joined(parts[1:])
        return [UNKNOWN]

    def _looked_up(self, node: nodes.Node) -> list[Any]:
        lookup = templates.lookup_of(node)
        name = tasks.short_name(lookup.name) if lookup else None
        if name in _FINDERS:
            return []
        # As a path, or as the start of one, the value of such a variable is absolute.
        if lookup and name == "env" and self.texts(lookup.terms) in (["HOME"], ["PWD"]):
            return [f"/{UNKNOWN}"]
        return [UNKNOWN]


def _pairs(value: Any) -> list[Any]:
    """A map as a loop gets it."""
    if not isinstance(value, dict):
        return [UNKNOWN]
    return [{"key": key, "value": item} for key, item in value.items()]


def _loop_variable(task: Task) -> Any:
    return tasks.as_map(task.written.get("loop_control")).get("loop_var", "item")
