"""Rules about a recipe as a whole: its system, its base, and what its components need."""

from collections.abc import Iterator

from bakery.catalog.component import Component, DownloadOptions
from bakery.catalog.releases import AS_OF
from bakery.core.versions import after_series, at_least, before
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()


@RULES.add("Amazon Linux 2 User Guide")
def os_support(stack: Stack) -> Iterator[Problem]:
    """The system still gets security updates."""
    ended = stack.system.support_ended
    if ended:
        cause = f"{stack.system.title} has been out of support since {ended}."
        yield Problem(cause, "Plan a move to a newer system.", warning=True)


@RULES.add("The components' build instructions")
def requires(stack: Stack) -> Iterator[Problem]:
    """What a component builds on is there too, unless a base of your own choice may bring it."""
    for name, component in stack.components.present().items():
        definition = component.definition
        missing = [need for need in definition.meta.requires if not stack.has(need)]
        if missing and not stack.on_own_base:
            cause = f"{name} needs {' and '.join(missing)}."
            if not definition.shipped:
                cause = f"{definition.where(('requires',))}: {cause}"
            yield Problem(cause, "Add that to the recipe or to a parent.")
        if definition.meta.compiled_for_gpus and not stack.gpus:
            yield _nothing_to_compile_for(stack, name)
    driver = stack.components.nvidia_driver
    if driver and driver.source == "distro" and not stack.system.distro_driver:
        yield Problem(f"The driver cannot come from the packages of {stack.system.title}.", "Remove `source: distro`.")


def _nothing_to_compile_for(stack: Stack, component: str) -> Problem:
    target = stack.recipe.target
    start = f"{component} is compiled for the targets' GPUs"
    if not target.names:
        return Problem(f"{start}, and there are none.", "Add `targets`.")
    if target.unknown_names:
        fix = "Correct the name, or add the type to catalog.yaml."
        return Problem(f"{start}, and {target.unknown_names[0]} is a type unknown to bakery.", fix)
    cause = f"{start}, and bakery supports no GPU of {', '.join(target.names)}."
    return Problem(cause, f"Also name a type with an NVIDIA GPU, or remove {component}.")


@RULES.add("NVIDIA's CUDA programming guide, on binary compatibility")
def parent_gpus(stack: Stack) -> Iterator[Problem]:
    """What a parent compiled for its own targets runs on the GPUs of this recipe's targets too."""
    for name, component in stack.components.present().items():
        owner = stack.recipe.owner(name)
        compiled_for = owner.target.capabilities
        if not component.compiled_for_gpus or not compiled_for:
            continue
        architectures = ", ".join(owner.target.gpu_architectures)
        for gpu in stack.gpus:
            if not any(gpu.runs_code_for(capability) for capability in compiled_for):
                cause = f"{owner.name} compiles {name} for {architectures}, which does not run on the {gpu.name}."
                yield Problem(cause, f"Add that target to {owner.name}, or drop it from {stack.recipe.name}.")


@RULES.add("The recipe's `vars`")
def bare_no(stack: Stack) -> Iterator[Problem]:
    """No variable is `no` or `off` without quotes, which is false in Ansible's own files and text here. A warning."""
    for link in stack.recipe.chain:  # a child's build bakes its parents too
        for place, key in link.bare_negatives:
            cause = f"{place}: {key} is a bare `no` or `off`, which stays text and so counts as true."
            yield Problem(cause, "Write `false`, or put it in quotes if you mean the text.", warning=True)


@RULES.add("The recipe's `base`")
def base_versions(stack: Stack) -> Iterator[Problem]:
    """No version that the rules need is hidden in a base of your own choice. A warning."""
    hidden = _left_to_the_base(stack) if stack.on_own_base else []
    if hidden:
        cause = f"check cannot see the base image's versions, so no rule covers these: {', '.join(hidden)}."
        yield Problem(cause, "Compare the base's release notes with the recipe, and run the gate.", warning=True)


def _left_to_the_base(stack: Stack) -> list[str]:
    """The parts that the recipe or its targets rely on, and that it does not install."""
    uses_gpus = bool(stack.gpus) or stack.has("cuda") or stack.uses_nccl or any(env.cuda for env in stack.envs)
    if stack.components.efa:
        efa_is_hidden = stack.components.efa.source == "base"
    else:
        efa_is_hidden = stack.uses_nccl and not stack.has("efa")

    hidden = []
    if not stack.has("nvidia_driver") and (uses_gpus or stack.requiring("nvidia_driver")):
        hidden.append("the NVIDIA driver")
    if not stack.has("cuda") and stack.requiring("cuda"):
        hidden.append("CUDA")
    if efa_is_hidden:
        hidden.append("the EFA installer")
    if not stack.has("nccl") and stack.requiring("nccl"):
        hidden.append("NCCL")
    if efa_is_hidden and uses_gpus and not stack.compiled_plugin:
        hidden.append("the aws-ofi-nccl plugin")
    return hidden


@RULES.add("AWS ParallelCluster's image tests; the changelogs of NVIDIA/gdrcopy and amzn/amzn-drivers")
def module_kernel(stack: Stack) -> Iterator[Problem]:
    """Kernel modules are new enough to build on the system's current kernel. A warning on a base of your own choice."""
    system = stack.system
    for name, component in stack.components.present().items():
        releases = component.definition.meta.releases
        version = stack.version(name)
        source = _source_of_releases(component)
        last_failing = releases.fails_on_kernel.get(system.name)
        last_in_doubt = releases.in_doubt_on_kernel.get(system.name)
        if at_least(last_failing, version):
            cause = f"{name} {version} does not build on the current kernel of {system.title}."
            yield Problem(cause, f"Use a version after {last_failing}.", warning=stack.on_own_base, source=source)
        elif at_least(last_in_doubt, version):
            cause = f"{name} {version} built on earlier kernels of {system.title}, but may not on the current one."
            fix = f"If the bake fails there, use a version after {last_in_doubt}."
            yield Problem(cause, fix, warning=True, source=source)


@RULES.add("The vendors' tags and build files")
def release(stack: Stack) -> Iterator[Problem]:
    """Each version names a release that bakery's role can build. A version that looks incomplete is a warning."""
    for name, component in stack.components.present().items():
        releases = component.definition.meta.releases
        version = stack.version(name)
        if version is None or _does_without_its_download(component, stack):
            continue
        source = _source_of_releases(component)
        if before(version, releases.oldest):
            yield Problem(f"bakery cannot build {name} {version}.", f"Use {releases.oldest} or newer.", source=source)
        if component.download_follows_version and len(version.split(".")) < releases.numbers:
            cause = f"{name} {version} is a series, and only a release can be downloaded."
            yield Problem(cause, "Give the full version.", warning=True, source=source)


def _does_without_its_download(component: Component, stack: Stack) -> bool:
    """Whether the recipe takes the component from packages or from another's installer instead."""
    archives = component.archives(stack.recipe.target)
    return isinstance(component, DownloadOptions) and component.definition.name not in archives


@RULES.add(f"The newest releases known in {AS_OF}")
def unknown_version(stack: Stack) -> Iterator[Problem]:
    """No version is newer than these rules know. A warning."""
    for name, component in stack.components.present().items():
        newest = component.definition.meta.releases.newest_known
        version = stack.version(name)
        if after_series(version, newest):
            cause = f"{name} {version} is newer than the rules know ({newest})."
            fix = "Read its release notes; the boot test still applies."
            yield Problem(cause, fix, warning=True, source=_source_of_releases(component))


def _source_of_releases(component: Component) -> str:
    """For a user's component, the place of its `releases`. For a shipped one nothing, so the rule's source stands."""
    definition = component.definition
    return "" if definition.shipped else definition.where(("releases",))
