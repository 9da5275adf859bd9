"""The components of one recipe or image, in the order in which they are installed."""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from bakery.catalog import loader, logic
from bakery.catalog.component import Component
from bakery.catalog.definition import Definition
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import KeyPath

C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class Components:
    """The components of a recipe, in the order of their installation.

    A property gives a shipped component with its logic, or None if it is absent or a user's hides it.
    """

    in_order: tuple[Component, ...] = ()

    @classmethod
    def of(cls, components: Iterable[Component]) -> "Components":
        by_name = {component.definition.name: component for component in components}
        order = install_order([component.definition for component in by_name.values()])
        _require_distinct_variables(by_name[name] for name in order)
        return cls(tuple(by_name[name] for name in order))

    @classmethod
    def parse(cls, written: Any, folders: Mapping[str, Path] | None = None) -> "Components":
        """The components that a recipe's `components` names, from the project's role folders unless others are given.

        Wrong options raise pydantic's error, with all of them. A role folder that does not load raises BadInput.
        """
        if not isinstance(written, dict):
            raise ValueError("expected a map of keys and values.")
        if folders is None:
            folders = loader.folders()
        components, problems = [], []
        for name, given in written.items():
            if name not in folders:
                where = f"One of your own is a folder {loader.FOLDER}/{name} in the working folder."
                problems.append(_problem("unknown_key", (name,), f"unknown key. {suggest(name, folders)} {where}"))
                continue
            try:
                components.append(loader.load(folders[name]).model_validate(given))
            except ValidationError as error:
                problems += [_problem(each["type"], (name, *each["loc"]), each["msg"]) for each in error.errors()]
        if problems:
            raise ValidationError.from_exception_data(cls.__name__, problems)
        return cls.of(components)

    def present(self) -> dict[str, Component]:
        return {component.definition.name: component for component in self.in_order}

    def _with_logic(self, kind: type[C]) -> C | None:
        return next((component for component in self.in_order if isinstance(component, kind)), None)

    @property
    def conda(self) -> logic.Conda | None:
        return self._with_logic(logic.Conda)

    @property
    def nvidia_driver(self) -> logic.NvidiaDriver | None:
        return self._with_logic(logic.NvidiaDriver)

    @property
    def cuda(self) -> logic.Cuda | None:
        return self._with_logic(logic.Cuda)

    @property
    def efa(self) -> logic.Efa | None:
        return self._with_logic(logic.Efa)

    @property
    def nccl(self) -> logic.Nccl | None:
        return self._with_logic(logic.Nccl)

    @property
    def aws_ofi_nccl(self) -> logic.AwsOfiNccl | None:
        return self._with_logic(logic.AwsOfiNccl)


def _problem(kind: str, path: KeyPath, message: str) -> InitErrorDetails:
    return InitErrorDetails(type=PydanticCustomError(kind, "{message}", {"message": message}), loc=path, input=None)


def install_order(definitions: Iterable[Definition]) -> list[str]:
    """The components' names, each after those that it requires. `order` settles the rest, and then the name."""
    by_name = {definition.name: definition for definition in definitions}
    graph = graphlib.TopologicalSorter[str]()
    for name in sorted(by_name):
        graph.add(name, *(need for need in by_name[name].meta.requires if need in by_name))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        raise _cycle_error([by_name[name] for name in reversed(error.args[1])]) from None

    order: list[str] = []
    ready: list[str] = []
    while graph.is_active():
        ready += graph.get_ready()
        first = min(ready, key=lambda name: (by_name[name].order, name))
        ready.remove(first)
        order.append(first)
        graph.done(first)
    return order


def _cycle_error(cycle: list[Definition]) -> BadInput:
    """The error is placed in a user's component, since the shipped ones alone have no cycle."""
    at_fault = next((definition for definition in cycle if not definition.shipped), cycle[0])
    circle = " -> ".join(definition.name for definition in cycle)
    cause = f"{at_fault.where(('requires',))}: `requires` goes in a cycle: {circle}."
    return BadInput(cause, "Remove one of those links.")


def _require_distinct_variables(components: Iterable[Component]) -> None:
    """An option `tests_version` of `nccl` would be the variable that is `version` of `nccl_tests`."""
    owners: dict[str, str] = {}
    for component in components:
        definition = component.definition
        keys = {*component.options, *component.computed} - {"url", "sha256"}
        for variable in sorted(definition.prefix + key for key in keys):
            if variable in owners:
                cause = f"{definition.name} and {owners[variable]} both have the variable {variable}."
                raise BadInput(f"{definition.where(())}: {cause}", "Rename the option, or one of the components.")
            owners[variable] = definition.name
