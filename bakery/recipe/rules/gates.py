"""Rules about a recipe's gates. They are warnings, since a gate is no part of the image and must not stop a bake."""

from collections.abc import Iterator

from bakery.catalog import tables
from bakery.recipe.gate import DEFAULT_NAME, Gate
from bakery.recipe.model import Recipe
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()

_COMPONENT_OF_SUITE = {"nccl": "nccl_tests", "mpi": "efa", "fabric": "efa", "torch": "conda"}


@RULES.add("EC2's DescribeInstanceTypes")
def gate_type(stack: Stack) -> Iterator[Problem]:
    """Each gate's instance type can boot the image, and has a GPU if its suite needs one. A warning."""
    target = stack.recipe.target
    for title, gate in _gates(stack.recipe):
        name = gate.on(target.names[0] if target.names else None).instance_type
        kind = tables.load().instance_type(name) if name else None
        if kind and gate.instance_type and kind.arch != target.arch:
            cause = f"{title} is for {name}, which is {kind.arch}, and the recipe is {target.arch}."
            yield Problem(cause, "Give it another `instance_type`.", warning=True)
        elif kind and gate.suite == "nccl" and not kind.gpus:
            cause = f"{title} has the suite nccl, and {name} has no GPU."
            yield Problem(cause, "Give it another `suite` or `instance_type`.", warning=True)


@RULES.add("")
def gate_suite(stack: Stack) -> Iterator[Problem]:
    """The image has what each gate's suite runs. A warning, unless steps or a base of your own may bring it."""
    if stack.on_own_base or any(map(_has_steps_of_its_own, stack.recipe.chain)):
        return
    for title, gate in _gates(stack.recipe):
        if lacking := _lacking(stack, gate):
            cause = f"{title} would fail: its suite {gate.suite} needs {lacking}."
            yield Problem(cause, "Add that to the recipe or to a parent, or change the gate.", warning=True)


def _gates(recipe: Recipe) -> Iterator[tuple[str, Gate]]:
    """Each gate, with its name as the start of a sentence."""
    for name, gate in recipe.written.all_gates.items():
        yield "The gate" if name == DEFAULT_NAME else f"The gate {name}", gate


def _has_steps_of_its_own(recipe: Recipe) -> bool:
    written = recipe.written
    has_own_component = any(not component.definition.shipped for component in recipe.own.in_order)
    return has_own_component or bool(written.before or written.files or written.scripts or written.roles)


def _lacking(stack: Stack, gate: Gate) -> str | None:
    component = _COMPONENT_OF_SUITE.get(gate.suite)
    if component and not stack.has(component):
        return f"the component {component}"
    devtools = stack.components.present().get("devtools")
    packages = devtools.option("packages") if devtools else ()
    if gate.suite == "iperf3" and not any(package.startswith("iperf3") for package in packages):
        return "`devtools: {packages: [iperf3]}`"
    envs = stack.components.conda.envs if stack.components.conda else {}
    names = {"base", *envs, *(alias for env in envs.values() for alias in env.aliases)}
    if gate.env and gate.suite in ("torch", "command") and gate.env not in names:
        return f"the conda env {gate.env}"
    return None
