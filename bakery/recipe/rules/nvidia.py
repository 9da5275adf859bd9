"""Rules about the driver, CUDA and NCCL."""

from collections.abc import Iterator

from bakery.catalog import releases
from bakery.core.versions import after_series, at_least, before, look_up
from bakery.recipe.rules.rule import Problem, Rules
from bakery.recipe.rules.stack import Stack

RULES = Rules()


@RULES.add("NVIDIA's CUDA compatibility guide")
def driver_cuda(stack: Stack) -> Iterator[Problem]:
    """The driver is new enough for CUDA."""
    first = look_up(releases.FIRST_DRIVER_OF_CUDA, stack.cuda)
    if before(stack.driver, first):
        cause = f"CUDA {stack.cuda} needs driver {first} or newer, not {stack.driver}."
        yield Problem(cause, "Raise the driver, or lower CUDA.")


@RULES.add("NVIDIA/nccl-tests `common.mk`; Spack's CUDA support")
def gpu_cuda(stack: Stack) -> Iterator[Problem]:
    """CUDA can compile for every target's GPU."""
    cuda = stack.cuda
    for gpu in stack.gpus:
        if after_series(cuda, gpu.max_cuda):
            fix = f"Use CUDA {gpu.max_cuda}, or drop that target."
            yield Problem(f"CUDA {cuda} cannot compile for the {gpu.name}.", fix)
        if before(cuda, gpu.min_cuda):
            yield Problem(f"The {gpu.name} needs CUDA {gpu.min_cuda} or newer, not {cuda}.", "Raise CUDA.")


@RULES.add("The EC2 User Guide's page on public drivers; awslabs/amazon-eks-ami")
def gpu_driver(stack: Stack) -> Iterator[Problem]:
    """The driver's branch supports every target's GPU."""
    driver = stack.driver
    for gpu in stack.gpus:
        if after_series(driver, gpu.max_driver):
            fix = f"Use branch {gpu.max_driver} or older."
            yield Problem(f"Driver {driver} no longer supports the {gpu.name}.", fix)
        if before(driver, gpu.min_driver):
            yield Problem(f"Driver {driver} is older than the {gpu.name}.", f"Use {gpu.min_driver} or newer.")


@RULES.add("NCCL's release notes; aws-ofi-nccl's `doc/efa-env-var.md`")
def gpu_nccl(stack: Stack) -> Iterator[Problem]:
    """NCCL supports every target's GPU."""
    for gpu in stack.gpus:
        if before(stack.nccl, gpu.min_nccl):
            yield Problem(f"The {gpu.name} needs NCCL {gpu.min_nccl} or newer, not {stack.nccl}.", "Raise NCCL.")


@RULES.add("aws/aws-parallelcluster#6015; NVIDIA's device lists")
def driver_flavour(stack: Stack) -> Iterator[Problem]:
    """The kernel modules, open or proprietary, exist and suit every target; so do the extras from a parent."""
    driver = stack.components.nvidia_driver
    if not driver:
        return
    target = stack.recipe.target
    owner = stack.recipe.owner("nvidia_driver")
    flavour = stack.driver_flavour
    if flavour == "open" and before(driver.version, "515"):
        yield Problem(f"Driver {driver.version} has no open kernel modules.", "Use branch 515 or newer.")
    # Where no flavour could suit all targets, mixed-targets says so.
    if driver.flavour or target.driver_flavours:
        for gpu in stack.gpus:
            if flavour not in gpu.drivers:
                needs = f"The {gpu.name} needs the {gpu.drivers[0]} driver"
                fix = f"Correct `flavour` or `targets` in {owner.name}."
                yield Problem(f"{needs}, and {owner.name} installs the {flavour} one.", fix)
    for extra in driver.extras(target):
        if extra not in driver.extras(owner.target):
            yield Problem(f"The targets need {extra}, which {owner.name} lacks.", f"Add them to {owner.name} too.")


@RULES.add("aws/aws-parallelcluster#6015; NVIDIA's device lists")
def mixed_targets(stack: Stack) -> Iterator[Problem]:
    """One driver can serve all targets."""
    if not stack.recipe.target.driver_flavours:
        needs = ", ".join(f"the {gpu.name} {gpu.drivers[0]}" for gpu in stack.gpus if len(gpu.drivers) == 1)
        yield Problem(f"The targets need different drivers: {needs}.", "Make a recipe for each kind.")


@RULES.add("spack/spack#49561; the Deep Learning AMI's release notes; a compile on Debian 13")
def cuda_glibc(stack: Stack) -> Iterator[Problem]:
    """CUDA works with the system's glibc."""
    cuda = stack.cuda
    glibc = stack.system.glibc
    # On arm64 there is evidence only for the releases in AWS's own Amazon Linux 2 image.
    last = "12.6" if stack.recipe.target.arch == "x86_64" else "12.3"
    if before(glibc, "2.27") and after_series(cuda, last):
        cause = f"CUDA {cuda} needs glibc 2.27, and {stack.system.title} has {glibc}."
        yield Problem(cause, f"Use CUDA {last} or older, or a newer system.")
    if at_least(glibc, "2.41") and before(cuda, "13"):
        yield Problem(f"CUDA {cuda} cannot compile against glibc {glibc}: both declare cospi.", "Use CUDA 13.")


@RULES.add("Spack's CUDA support")
def cuda_gcc(stack: Stack) -> Iterator[Problem]:
    """nvcc accepts the system's gcc."""
    system = stack.system
    newest = look_up(releases.NEWEST_GCC_OF_CUDA, stack.cuda)
    if newest and system.gcc > int(newest):
        cause = f"CUDA {stack.cuda} takes gcc {newest} at most, and {system.title} has {system.gcc}."
        yield Problem(cause, "Raise CUDA.")


@RULES.add("Spack's NCCL package")
def nccl_cuda(stack: Stack) -> Iterator[Problem]:
    """NCCL builds with this CUDA."""
    nccl = stack.nccl
    cuda = stack.cuda
    if at_least(cuda, "13") and before(nccl, "2.27"):
        yield Problem(f"NCCL {nccl} does not take CUDA {cuda}.", "Use NCCL 2.27 or newer.")
    if before(cuda, "12") and at_least(nccl, "2.22"):
        yield Problem(f"NCCL {nccl} does not take CUDA {cuda}.", "Use CUDA 12 or newer.")


@RULES.add("The symbol versions of conda-forge's NCCL 2.29.3")
def nccl_runtime(stack: Stack) -> Iterator[Problem]:
    """conda-forge's NCCL can load with the system's C++ runtime."""
    nccl = stack.components.nccl
    if nccl and nccl.source == "conda-forge" and at_least(nccl.version, "2.29") and stack.system.libstdcxx < 14:
        cause = f"conda-forge's NCCL {nccl.version} needs GCC 14's libstdc++, which {stack.system.title} lacks."
        yield Problem(cause, "Add `source: source`, or use an older NCCL.")
