"""Rules about a recipe as a whole: its system, its base, and what its components need."""

from collections.abc import Iterator

from bakery.catalog import releases
from bakery.core.versions import after_series, at_least, before
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()

_BUILDS_ON = {
    "gdrcopy": ["nvidia_driver"],
    "nccl": ["cuda"],
    "aws_ofi_nccl": ["cuda", "efa", "nccl"],
    "nccl_tests": ["cuda", "efa", "nccl"],
}


@RULES.add("Amazon Linux 2 User Guide")
def os_support(stack: Stack) -> Iterator[Problem]:
    """The system still gets security updates."""
    if ended := stack.system.support_ended:
        cause = f"{stack.system.title} has been out of support since {ended}."
        yield Problem(cause, "Plan a move to amzn2023.", warning=True)


@RULES.add("The components' build instructions")
def requires(stack: Stack) -> Iterator[Problem]:
    """What a component builds on is there too, unless a base of your own choice may bring it."""
    present = stack.components.present()
    if not stack.on_own_base:
        for name in present:
            if missing := [need for need in _BUILDS_ON.get(name, []) if need not in present]:
                yield Problem(f"{name} needs {' and '.join(missing)}.", "Add that to the recipe or to a parent.")
    if "nccl_tests" in present and not stack.gpus:
        yield _nothing_to_compile_for(stack)
    driver = stack.components.nvidia_driver
    if driver and driver.source == "distro" and stack.system.release[0] != "debian":
        yield Problem("The driver comes from the distribution on Debian only.", "Remove `source: distro`.")


def _nothing_to_compile_for(stack: Stack) -> Problem:
    target = stack.recipe.target
    start = "nccl_tests is compiled for the targets' GPUs"
    if not target.names:
        return Problem(f"{start}, and there are none.", "Add `targets`.")
    known = {kind.name for kind in target.types}
    if unknown := [name for name in target.names if name not in known]:
        fix = "Correct the name, or also name a type that has the same GPU and that bakery knows."
        return Problem(f"{start}, and {unknown[0]} is a type unknown to bakery.", fix)
    cause = f"{start}, and bakery supports no GPU of {', '.join(target.names)}."
    return Problem(cause, "Also name a type with an NVIDIA GPU, or remove nccl_tests.")


@RULES.add("The recipe's `base`")
def base_versions(stack: Stack) -> Iterator[Problem]:
    """No version that the rules need is hidden in a base of your own choice. A warning."""
    if stack.on_own_base and (hidden := _left_to_the_base(stack)):
        cause = f"check cannot see the base image's versions, so no rule covers these: {', '.join(hidden)}."
        yield Problem(cause, "Compare the base's release notes with the recipe, and run the gate.", warning=True)


def _left_to_the_base(stack: Stack) -> list[str]:
    """The parts that the recipe or its targets rely on, and that it does not install."""
    components = stack.components
    needed = {need for name in components.present() for need in _BUILDS_ON.get(name, [])}
    uses_gpus = bool(stack.gpus or components.cuda or stack.uses_nccl or any(env.cuda for env in stack.envs))
    efa_is_hidden = components.efa.source == "base" if components.efa else stack.uses_nccl

    hidden = []
    if not components.nvidia_driver and (uses_gpus or "nvidia_driver" in needed):
        hidden.append("the NVIDIA driver")
    if not components.cuda and "cuda" in needed:
        hidden.append("CUDA")
    if efa_is_hidden:
        hidden.append("the EFA installer")
    if not components.nccl and "nccl" in needed:
        hidden.append("NCCL")
    if efa_is_hidden and uses_gpus and not stack.compiled_plugin:
        hidden.append("the aws-ofi-nccl plugin")
    return hidden


@RULES.add("AWS ParallelCluster's image tests; the changelogs of NVIDIA/gdrcopy and amzn/amzn-drivers")
def module_kernel(stack: Stack) -> Iterator[Problem]:
    """Kernel modules are new enough to build on the system's current kernel. A warning on a base of your own choice."""
    system = stack.system
    failing = releases.LAST_THAT_FAILS_ON_KERNEL.get(system.name, {})
    for name, last in failing.items():
        if at_least(last, version := stack.version(name)):
            cause = f"{name} {version} does not build on the current kernel of {system.title}."
            yield Problem(cause, f"Use a version after {last}.", warning=stack.on_own_base)
    for name, last in releases.LAST_IN_DOUBT_ON_KERNEL.get(system.name, {}).items():
        version = stack.version(name)
        if at_least(last, version) and not at_least(failing.get(name), version):
            cause = f"{name} {version} built on earlier kernels of {system.title}, but may not on the current one."
            yield Problem(cause, f"If the bake fails there, use a version after {last}.", warning=True)


@RULES.add("The vendors' tags and build files")
def release(stack: Stack) -> Iterator[Problem]:
    """Each version names a release that bakery's role can build. A version that looks incomplete is a warning."""
    for name, version, first in (
        ("efa_driver", stack.version("efa_driver"), "1.12.0"),  # the first with a CMake build
        ("aws_ofi_nccl", stack.compiled_plugin, "1.7.0"),
    ):
        if before(version, first):
            yield Problem(f"bakery cannot build {name} {version}.", f"Use {first} or newer.")

    for name in _downloaded_by_version(stack):
        version = stack.version(name) or ""
        fewest_numbers = 2 if name == "nvidia_driver" else 3
        if len(version.split(".")) < fewest_numbers:
            cause = f"{name} {version} is a series, and only a release can be downloaded."
            yield Problem(cause, "Give the full version.", warning=True)


def _downloaded_by_version(stack: Stack) -> Iterator[str]:
    """The components whose `version` goes into the address of a download just as it is written."""
    parts = stack.components
    if parts.nvidia_driver and parts.nvidia_driver.source == "runfile" and not parts.nvidia_driver.url:
        yield "nvidia_driver"
    if parts.efa_driver and not parts.efa_driver.url:
        yield "efa_driver"
    if parts.efa and parts.efa.version and not parts.efa.url:
        yield "efa"
    if parts.nccl and parts.nccl.source == "source" and not (parts.nccl.url or parts.nccl.tag):
        yield "nccl"
    if parts.aws_ofi_nccl and stack.compiled_plugin and not parts.aws_ofi_nccl.url:
        yield "aws_ofi_nccl"
    if parts.nccl_tests and not parts.nccl_tests.url:
        yield "nccl_tests"


@RULES.add("The newest releases known in December 2026")
def unknown_version(stack: Stack) -> Iterator[Problem]:
    """No version is newer than these rules know. A warning."""
    for name, newest in releases.NEWEST_KNOWN.items():
        if after_series(version := stack.version(name), newest):
            cause = f"{name} {version} is newer than the rules know ({newest})."
            yield Problem(cause, "Read its release notes; the boot test still applies.", warning=True)
