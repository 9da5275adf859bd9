"""Rules about the instance types that an image is for."""

import re
from collections.abc import Iterator

from bakery.catalog import releases
from bakery.catalog.instance_types import TYPES, InstanceType, arch_of
from bakery.core.versions import before
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()

# For types newer than the table: no type of these sizes has had EFA so far.
_TOO_SMALL_FOR_EFA = r"t\d.*|.*\.(nano|micro|small|medium|large|2?xlarge)"


@RULES.add("EC2's DescribeInstanceTypes")
def architecture(stack: Stack) -> Iterator[Problem]:
    """The builder and every target have the recipe's architecture."""
    recipe = stack.recipe
    arch = recipe.target.arch
    for name in dict.fromkeys((*recipe.target.names, recipe.instance_type)):
        if arch_of(name) != arch:
            yield Problem(f"{name} is {arch_of(name)}, and the recipe is {arch}.", "Change `arch`, or that type.")


@RULES.add("EC2's DescribeInstanceTypes")
def target_efa(stack: Stack) -> Iterator[Problem]:
    """Every target has an EFA device. A warning if the recipe has no `efa`, or bakery does not know the type."""
    for name in stack.recipe.target.names:
        kind = TYPES.get(name)
        if kind is None and not re.fullmatch(_TOO_SMALL_FOR_EFA, name):
            fix = "Check the name. If the type is new, also name one that has the same GPU."
            yield Problem(f"bakery does not know {name}, and builds nothing for its GPU.", fix, warning=True)
        elif kind is None or not kind.efas:
            cause = f"{name} has no EFA device, so its traffic would go over TCP."
            yield Problem(cause, _choose_one_with_efa(name), warning=stack.components.efa is None)


def _choose_one_with_efa(name: str) -> str:
    family = name.partition(".")[0]
    if sizes := [kind.name for kind in TYPES.values() if kind.family == family and kind.efas]:
        return f"Choose a size that has one: {', '.join(sizes)}."
    return "Choose a type that has one."


@RULES.add("EC2's DescribeInstanceTypes")
def target_accelerator(stack: Stack) -> Iterator[Problem]:
    """bakery supports every target's accelerator. A warning."""
    for kind in stack.recipe.target.types:
        if kind.unsupported:
            cause = f"bakery does not support the accelerator of {kind.name} ({kind.unsupported})."
            yield Problem(cause, "Install its software with a role of your own, or drop that target.", warning=True)


@RULES.add("aws-ofi-nccl's release notes; the Deep Learning AMI's P6 requirements")
def target_plugin(stack: Stack) -> Iterator[Problem]:
    """The plugin, compiled or the installer's, and the installer know every target. A warning."""
    for kind in stack.recipe.target.types:
        first = _for_type(releases.FIRST_PLUGIN_OF_TYPE, kind)
        if kind.efas and before(stack.plugin, first):
            cause = f"{stack.plugin_title} predates {kind.name}, where NCCL may be slow or fail."
            yield Problem(cause, f"Use plugin {first} or newer.", warning=True)
        first = _for_type(releases.FIRST_INSTALLER_OF_TYPE, kind)
        if before(stack.installer, first):
            cause = f"EFA installer {stack.installer} is older than AWS supports on {kind.name}."
            yield Problem(cause, f"Use {first} or newer.", warning=True)


def _for_type(table: dict[str, str], kind: InstanceType) -> str | None:
    return table.get(kind.name) or table.get(kind.family)


@RULES.add("The Deep Learning AMI's P6 requirements")
def target_kernel(stack: Stack) -> Iterator[Problem]:
    """The system's kernel is new enough for every target. A warning."""
    if stack.system.name != "amzn2":
        return
    for kind in stack.recipe.target.types:
        if kind.name.startswith("p") and kind.gpu and kind.gpu.capability >= 100:
            cause = f"{kind.name} needs kernel 6.1 or newer, and {stack.system.title} has 5.10."
            yield Problem(cause, "Use amzn2023.", warning=True)
