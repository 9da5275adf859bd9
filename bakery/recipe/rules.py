"""Which versions go together. A rule is a function that yields problems; its docstring is its line in the docs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bakery.facts.instance_types import TYPES, arch_of
from bakery.recipe.component import numbers
from bakery.recipe.model import Recipe


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str
    warning: bool = False


Test = Callable[[Recipe], Iterator[Problem]]


@dataclass(frozen=True)
class Rule:
    name: str
    source: str
    test: Test


RULES: list[Rule] = []


def rule(source: str) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        RULES.append(Rule(test.__name__.replace("_", "-"), source, test))
        return test

    return register


def _before(version: str | None, limit: str) -> bool:
    return version is not None and numbers(version) < numbers(limit)


def _from(version: str | None, limit: str) -> bool:
    return version is not None and numbers(version) >= numbers(limit)


def _version(recipe: Recipe, component: str) -> str | None:
    return getattr(getattr(recipe.components, component), "version", None)


def _by_version(table: dict[str, str], version: str | None) -> str | None:
    """The value of the newest key that `version` has reached."""
    reached = [key for key in table if _from(version, key)]
    return table[max(reached, key=numbers)] if reached else None


def _brings_its_own(recipe: Recipe) -> bool:
    """A base that is not the system's own may hold any part of the stack. The boot test will tell."""
    base = recipe.chain[0].spec.base
    return bool(base.ssm or base.name or base.ami)


_BUNDLED_PLUGIN = {
    "1.38.0": "1.13.2",
    "1.43.3": "1.16.3",
    "1.45.0": "1.17.2",
    "1.49.0": "1.20.0",
    "1.50.0": "1.21.1",
    "1.51.0": "1.22.0",
}
_NEWEST_NCCL_OF_PLUGIN = {
    "1.12": "2.23",
    "1.14": "2.26",
    "1.16": "2.27",
    "1.17": "2.28",
    "1.18": "2.29",
    "1.20": "2.30",
    "1.21": "2.31",
}
_NEWEST_KNOWN = {
    "nvidia_driver": "595",
    "gdrcopy": "2.6",
    "cuda": "13.3",
    "efa_driver": "3.4",
    "efa": "1.51",
    "nccl": "2.32",
    "aws_ofi_nccl": "1.22",
    "nccl_tests": "2.19",
}


def _newer_series(version: str | None, series: str) -> bool:
    length = series.count(".") + 1
    return version is not None and numbers(version)[:length] > numbers(series)[:length]


def _compiled_plugin(recipe: Recipe) -> str | None:
    plugin = recipe.components.aws_ofi_nccl
    return plugin.version if plugin and plugin.source == "source" else None


def _bundled_plugin(recipe: Recipe) -> str | None:
    """The installer's plugin, if that is the one in use. For an installer not listed, the one before it."""
    return None if _compiled_plugin(recipe) else _by_version(_BUNDLED_PLUGIN, _version(recipe, "efa"))


@rule("Amazon Linux 2 User Guide")
def os_support(recipe: Recipe) -> Iterator[Problem]:
    """The system still gets security updates."""
    if ended := recipe.system.support_ended:
        yield Problem(f"{recipe.system.title} has been out of support since {ended}.", "Plan a move to amzn2023.", True)


@rule("EC2's DescribeInstanceTypes")
def architecture(recipe: Recipe) -> Iterator[Problem]:
    """The builder and every target have the recipe's architecture."""
    arch = recipe.target.arch
    for name in dict.fromkeys((*recipe.target.names, recipe.instance_type)):
        if arch_of(name) != arch:
            yield Problem(f"{name} is {arch_of(name)}, and the recipe is {arch}.", "Change `arch`, or that type.")


@rule("EC2's DescribeInstanceTypes")
def target_efa(recipe: Recipe) -> Iterator[Problem]:
    """Every target has an EFA device. A warning if the recipe has no `efa`, or bakery does not know the type."""
    for name in recipe.target.names:
        small = re.fullmatch(r"t\d.*|.*\.(nano|micro|small|medium|large|2?xlarge)", name)
        if small or (name in TYPES and not TYPES[name].efas):
            cause = f"{name} has no EFA device, so its traffic would go over TCP."
            yield Problem(cause, "Choose a larger size.", recipe.components.efa is None)
        elif name not in TYPES:
            yield Problem(f"bakery does not know {name}, and builds nothing for its GPU.", "Check the name.", True)


@rule("The components' build instructions")
def requires(recipe: Recipe) -> Iterator[Problem]:
    """What a component builds on is there too, unless a base of your own choice may bring it."""
    needs = {
        "gdrcopy": ["nvidia_driver"],
        "nccl": ["cuda"],
        "aws_ofi_nccl": ["cuda", "efa", "nccl"],
        "nccl_tests": ["cuda", "efa", "nccl"],
    }
    present = recipe.components.present()
    for name in () if _brings_its_own(recipe) else present:
        if missing := [need for need in needs.get(name, []) if need not in present]:
            yield Problem(f"{name} needs {' and '.join(missing)}.", "Add that to the recipe or to a parent.")
    if "nccl_tests" in present and not recipe.target.gpus:
        yield Problem("nccl_tests is compiled for the targets' GPUs, and there are none.", "Add `targets`.")
    driver = recipe.components.nvidia_driver
    if driver and driver.source == "distro" and recipe.system.release[0] != "debian":
        yield Problem("The driver comes from the distribution on Debian only.", "Remove `source: distro`.")


@rule("NVIDIA's CUDA compatibility guide")
def driver_cuda(recipe: Recipe) -> Iterator[Problem]:
    """The driver is new enough for CUDA."""
    driver, cuda = _version(recipe, "nvidia_driver"), _version(recipe, "cuda")
    if (least := _by_version({"11": "450", "12": "525", "13": "580"}, cuda)) and _before(driver, least):
        yield Problem(f"CUDA {cuda} needs driver {least} or newer, not {driver}.", "Raise the driver, or lower CUDA.")


@rule("NVIDIA/nccl-tests `common.mk`; Spack's CUDA support")
def gpu_cuda(recipe: Recipe) -> Iterator[Problem]:
    """CUDA can compile for every target's GPU."""
    cuda = _version(recipe, "cuda")
    first = {80: "11.0", 86: "11.1", 89: "11.8", 90: "11.8", 100: "12.8", 103: "12.9"}
    for gpu in recipe.target.gpus:
        if gpu.capability < 75 and _from(cuda, "13"):
            yield Problem(f"CUDA {cuda} cannot compile for the {gpu.name}.", "Use CUDA 12, or drop that target.")
        if _before(cuda, least := first.get(gpu.capability, "0")):
            yield Problem(f"The {gpu.name} needs CUDA {least} or newer, not {cuda}.", "Raise CUDA.")


@rule("awslabs/amazon-eks-ami; NVIDIA's CUDA 12.8 toolkit")
def gpu_driver(recipe: Recipe) -> Iterator[Problem]:
    """The driver's branch supports every target's GPU."""
    driver = _version(recipe, "nvidia_driver")
    for gpu in recipe.target.gpus:
        if gpu.capability < 75 and _newer_series(driver, "580"):
            yield Problem(f"Driver {driver} no longer supports the {gpu.name}.", "Use branch 580 or older.")
        if gpu.capability >= 100 and _before(driver, "570"):
            yield Problem(f"Driver {driver} is older than the {gpu.name}.", "Use branch 570 or newer.")


@rule("aws/aws-parallelcluster#6015; NVIDIA's device lists")
def driver_flavour(recipe: Recipe) -> Iterator[Problem]:
    """The kernel modules, open or proprietary, suit every target; so do the extras that a parent installed."""
    if not (driver := recipe.components.nvidia_driver):
        return
    owner = recipe.owner("nvidia_driver")
    flavour = driver.flavour_for(owner.target)
    for gpu in recipe.target.gpus if driver.flavour or recipe.target.driver_flavours else ():
        if flavour not in gpu.drivers:
            cause = f"The {gpu.name} needs the {gpu.drivers[0]} driver, and {owner.name} installs the {flavour} one."
            yield Problem(cause, f"Correct `flavour` or `targets` in {owner.name}.")
    for extra in driver.extras(recipe.target):
        if extra not in driver.extras(owner.target):
            yield Problem(f"The targets need {extra}, which {owner.name} lacks.", f"Add them to {owner.name} too.")


@rule("aws/aws-parallelcluster#6015; NVIDIA's device lists")
def mixed_targets(recipe: Recipe) -> Iterator[Problem]:
    """One driver can serve all targets."""
    if not recipe.target.driver_flavours:
        needs = ", ".join(f"the {gpu.name} {gpu.drivers[0]}" for gpu in recipe.target.gpus if len(gpu.drivers) == 1)
        yield Problem(f"The targets need different drivers: {needs}.", "Make a recipe for each kind.")


@rule("AWS ParallelCluster's image tests; NVIDIA/gdrcopy's changelog")
def module_kernel(recipe: Recipe) -> Iterator[Problem]:
    """Kernel modules are new enough to build on the system's current kernel."""
    too_old = {
        "amzn2023": {"nvidia_driver": "570.172.08"},
        "ubuntu2204": {"efa": "1.44.0"},
        "ubuntu2404": {"nvidia_driver": "570.172.08", "efa": "1.44.0", "gdrcopy": "2.5.1"},
    }
    for name, last in too_old.get(recipe.system.name, {}).items():
        if (version := _version(recipe, name)) and numbers(version) <= numbers(last):
            cause = f"{name} {version} does not build on the current kernel of {recipe.system.title}."
            yield Problem(cause, f"Use a version after {last}.", _brings_its_own(recipe))


@rule("NVIDIA/gdrcopy's changelog")
def gdrcopy_cuda(recipe: Recipe) -> Iterator[Problem]:
    """GDRCopy knows CUDA 13 and Blackwell, if they are used."""
    modern = _from(_version(recipe, "cuda"), "13") or max(recipe.target.capabilities, default=0) >= 100
    if modern and _before(version := _version(recipe, "gdrcopy"), "2.5.1"):
        yield Problem(f"GDRCopy {version} predates CUDA 13 and Blackwell.", "Use 2.5.1 or newer.")


@rule("spack/spack#49561 and #32678; a compile on Debian 13")
def cuda_glibc(recipe: Recipe) -> Iterator[Problem]:
    """CUDA works with the system's glibc."""
    cuda, glibc = _version(recipe, "cuda"), recipe.system.glibc
    if _before(glibc, "2.27") and _from(cuda, "12.8" if recipe.target.arch == "x86_64" else "0"):
        cause = f"CUDA {cuda} needs glibc 2.27, and {recipe.system.title} has {glibc}."
        yield Problem(cause, "Use CUDA 12.6 or older on x86_64, or a newer system.")
    if _from(glibc, "2.41") and _before(cuda, "13"):
        yield Problem(f"CUDA {cuda} cannot compile against glibc {glibc}: both declare cospi.", "Use CUDA 13.")


@rule("Spack's CUDA support")
def cuda_gcc(recipe: Recipe) -> Iterator[Problem]:
    """nvcc accepts the system's gcc."""
    cuda, gcc = _version(recipe, "cuda"), recipe.system.gcc
    if (newest := _by_version({"0": "12", "12.4": "13", "12.8": "14", "13": "15"}, cuda)) and gcc > int(newest):
        yield Problem(f"CUDA {cuda} takes gcc {newest} at most, and {recipe.system.title} has {gcc}.", "Raise CUDA.")


@rule("Spack's NCCL package")
def nccl_cuda(recipe: Recipe) -> Iterator[Problem]:
    """NCCL builds with this CUDA."""
    nccl, cuda = _version(recipe, "nccl"), _version(recipe, "cuda")
    if _from(cuda, "13") and _before(nccl, "2.27"):
        yield Problem(f"NCCL {nccl} does not take CUDA {cuda}.", "Use NCCL 2.27 or newer.")
    if _before(cuda, "12") and _from(nccl, "2.22"):
        yield Problem(f"NCCL {nccl} does not take CUDA {cuda}.", "Use CUDA 12 or newer.")


@rule("The symbol versions of conda-forge's NCCL 2.29.3")
def nccl_runtime(recipe: Recipe) -> Iterator[Problem]:
    """conda-forge's NCCL can load with the system's C++ runtime."""
    nccl = recipe.components.nccl
    if nccl and nccl.source == "conda-forge" and _from(nccl.version, "2.29") and recipe.system.libstdcxx < 14:
        cause = f"conda-forge's NCCL {nccl.version} needs GCC 14's libstdc++, which {recipe.system.title} lacks."
        yield Problem(cause, "Add `source: source`, or use an older NCCL.")


@rule("The EFA installer's changelog; Debian's packages")
def efa_os(recipe: Recipe) -> Iterator[Problem]:
    """The source of EFA supports the system."""
    if not (efa := recipe.components.efa):
        return
    system = recipe.system
    if efa.source == "distro" and system.name != "debian13":
        yield Problem(f"Only Debian 13's libfabric is known to have EFA, not {system.title}'s.", "Use the installer.")
    if efa.source == "distro" and not recipe.components.efa_driver and not _brings_its_own(recipe):
        cause = "Debian's kernels have no efa module, so on AWS the boot test will fail."
        yield Problem(cause, "Add `efa_driver: {version: 3.1.0}`.", True)
    if efa.source == "base" and not _brings_its_own(recipe):
        yield Problem(f"{system.title}'s own image has no EFA software.", "Use the installer, or set `base`.")
    if system.name == "amzn2" and _from(efa.version, "1.50"):
        yield Problem(f"EFA installer {efa.version} has dropped Amazon Linux 2.", "Use 1.49.0 or older.")
    if system.name == "debian12" and _before(efa.version, "1.36"):
        yield Problem(f"EFA installer {efa.version} predates Debian 12.", "Use 1.36.0 or newer.")
    if system.name == "debian13" and efa.version:
        yield Problem("The EFA installer is not known to support Debian 13.", "Use `source: distro`.", True)


@rule("The EFA installer's changelog; awslabs/amazon-eks-ami#2672")
def efa_gpudirect(recipe: Recipe) -> Iterator[Problem]:
    """EFA's module knows the driver, and is built after it."""
    efa, driver = _version(recipe, "efa"), _version(recipe, "nvidia_driver")
    if _from(driver, "580") and _before(efa, "1.43.3"):
        yield Problem(f"EFA installer {efa} has no GPUDirect with driver {driver}.", "Use 1.43.3 or newer.")
    if efa and driver and len(recipe.owner("efa").chain) < len(recipe.owner("nvidia_driver").chain):
        parent = recipe.owner("efa").name
        yield Problem(f"{parent} builds EFA's modules before there is a driver.", f"Move the driver to {parent}.")


@rule("The EFA installer's changelog; aws-ofi-nccl's release notes")
def efa_nccl(recipe: Recipe) -> Iterator[Problem]:
    """A plugin connects NCCL to EFA, and the installer's own suits NCCL."""
    efa, plugin, nccl = recipe.components.efa, recipe.components.aws_ofi_nccl, _version(recipe, "nccl")
    if not efa or efa.source == "base" or _compiled_plugin(recipe):
        return
    bundled = _bundled_plugin(recipe)
    if recipe.target.arch == "arm64" and (_before(efa.version, "1.40") or recipe.system.name in ("amzn2", "debian12")):
        bundled = None
    if not bundled and (plugin or recipe.components.nccl_tests or (nccl and efa.version)):
        cause = f"EFA {efa.version or 'from the distribution'} brings no NCCL plugin here, so NCCL would use TCP."
        yield Problem(cause, "Compile one: `aws_ofi_nccl: {version: 1.19.2}`.", not plugin)
    if plugin and plugin.version and efa.version in _BUNDLED_PLUGIN and bundled not in (None, plugin.version):
        cause = f"EFA installer {efa.version} brings plugin {bundled}, not {plugin.version}."
        yield Problem(cause, "Remove the plugin's `version`, or compile it.")
    yield from _plugin_and_nccl(bundled, nccl, f"The plugin of EFA installer {efa.version}")


def _plugin_and_nccl(plugin: str | None, nccl: str | None, subject: str) -> Iterator[Problem]:
    if plugin and _before(nccl, "2.17.1"):
        yield Problem(f"{subject} needs NCCL 2.17.1 or newer, not {nccl}.", "Raise NCCL.")
    if (newest := _by_version(_NEWEST_NCCL_OF_PLUGIN, plugin)) and _newer_series(nccl, newest):
        yield Problem(f"{subject} was tested up to NCCL {newest}, not {nccl}.", "Use a newer plugin.", True)


@rule("aws-ofi-nccl's release notes")
def plugin_nccl(recipe: Recipe) -> Iterator[Problem]:
    """The plugin accepts this NCCL. An NCCL newer than it was tested with is a warning."""
    plugin = _compiled_plugin(recipe)
    yield from _plugin_and_nccl(plugin, _version(recipe, "nccl"), f"aws-ofi-nccl {plugin}")


@rule("aws-ofi-nccl's release notes; the EFA installer's changelog")
def plugin_libfabric(recipe: Recipe) -> Iterator[Problem]:
    """libfabric is new enough for the plugin."""
    plugin, efa = _compiled_plugin(recipe), recipe.components.efa
    least = _by_version({"1.13": "1.37.0", "1.19.2": "1.34.0"}, plugin)
    if efa and least and _before(efa.version, least):
        cause = f"aws-ofi-nccl {plugin} needs the libfabric of EFA installer {least}, not {efa.version}."
        yield Problem(cause, "Raise the installer.")
    if efa and plugin and efa.source == "distro" and recipe.system.name == "debian12":
        yield Problem(f"Debian 12's libfabric 1.17 is too old for aws-ofi-nccl {plugin}.", "Use the installer.")


@rule("aws-ofi-nccl's `configure.ac` and release notes")
def plugin_compiler(recipe: Recipe) -> Iterator[Problem]:
    """The system's gcc and CUDA can compile the plugin."""
    plugin, cuda = _compiled_plugin(recipe), _version(recipe, "cuda")
    if _from(plugin, "1.21") and recipe.system.gcc < 10:
        yield Problem(f"aws-ofi-nccl {plugin} is C++20, beyond gcc {recipe.system.gcc}.", "Use 1.20.0 or older.")
    if _from(cuda, "13") and _before(plugin, "1.17"):
        yield Problem(f"aws-ofi-nccl {plugin} predates CUDA {cuda}.", "Use 1.17 or newer.")


@rule("The newest releases known in December 2026")
def unknown_version(recipe: Recipe) -> Iterator[Problem]:
    """No version is newer than these rules know. A warning."""
    for name, newest in _NEWEST_KNOWN.items():
        if _newer_series(version := _version(recipe, name), newest):
            cause = f"{name} {version} is newer than the rules know ({newest})."
            yield Problem(cause, "Read its release notes; the boot test still applies.", True)
