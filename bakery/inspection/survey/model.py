"""What a survey has found. Paths are those inside the container or on the node, and None means unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Origin = Literal["system", "opt", "cuda", "hpcx", "conda", "wheel", "other"]
VersionSource = Literal["content", "package", "name"]
ProblemKind = Literal["missing-library", "missing-version", "undefined-symbol", "bad-file", "crash"]
Topic = Literal["system", "files", "loading", "driver"]

# The EFA installer notes its version here.
INSTALLERS_RECORD = "/opt/amazon/efa_installed_packages"
# What a problem adds to the loader's words if that could not open a file that is there.
UNREADABLE = "this user may not read it, or it is for another architecture"


@dataclass(frozen=True)
class System:
    id: str | None = None  # the ID of os-release, such as "ubuntu" or "amzn"
    version: str | None = None  # its VERSION_ID
    name: str | None = None  # its PRETTY_NAME
    architecture: str | None = None  # as `uname -m` writes it: "x86_64" or "aarch64"
    libc: Literal["glibc", "musl"] | None = None  # None if there is no loader at all
    glibc: str | None = None


@dataclass(frozen=True, kw_only=True)
class Library:
    """One copy of a shared library."""

    path: str  # with no link in it
    links: tuple[str, ...] = ()  # the other names that lead to it
    origin: Origin = "system"
    environment: str | None = None  # the prefix of the conda env or the Python that it belongs to
    version: str | None = None  # the product's own, such as "2.27.7", "2.1.0amzn5.0" or, for rdma-core, "56.1"
    version_source: VersionSource | None = None
    architecture: str | None = None
    soname: str | None = None
    defines: tuple[str, ...] = ()  # its symbol versions, such as "EFA_1.2"
    needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the symbol versions wanted, by soname
    # Whether the loader gives this copy to a program that has no search path of its own. None if it could not be asked.
    default: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Nccl(Library):
    """A libnccl, or a libtorch_cuda that has NCCL linked in."""

    cuda: str | None = None  # what it was built for, such as "12.9"
    interfaces: tuple[int, ...] = ()  # the N of each ncclNetPlugin_vN that it accepts; empty if unknown


@dataclass(frozen=True, kw_only=True)
class Plugin(Library):
    """A network plugin of NCCL's."""

    is_ofi: bool = True  # whether it is aws-ofi-nccl, and not another such as HPC-X's
    interfaces: tuple[int, ...] = ()  # the N of each ncclNetPlugin_vN that it exports
    # The oldest libfabric that has all that it was compiled to use. It may load with an older one, and fail later.
    least_libfabric: str | None = None


@dataclass(frozen=True, kw_only=True)
class Libfabric(Library):
    has_efa: bool = True  # built in, or as a libefa-fi.so that it would find


@dataclass(frozen=True, kw_only=True)
class RdmaLibrary(Library):
    """A libibverbs or a libefa. The latter is also rdma-core's provider for EFA."""

    # The N of IBVERBS_PRIVATE_N, which a libibverbs defines and a provider needs. The two must be equal.
    private_abi: int | None = None
    providers: tuple[str, ...] = ()  # for a libibverbs, those of its ABI that are installed, such as "efa" and "mlx5"


@dataclass(frozen=True, kw_only=True)
class DriverLibrary(Library):
    """A libcuda. Its version is the driver's."""

    role: Literal["driver", "compat", "stub"] = "driver"
    # Whether its folder is in LD_LIBRARY_PATH, which the loader reads before the place of the host's driver.
    in_library_path: bool = False


@dataclass(frozen=True, kw_only=True)
class Mpi(Library):
    flavour: str | None = None  # "Open MPI", "MPICH" or "Intel MPI"


@dataclass(frozen=True)
class Toolkit:
    """A CUDA toolkit, which is a folder with nvcc or with a version file of NVIDIA's."""

    path: str
    version: str | None = None
    has_nvcc: bool = True
    default: bool = False  # whether PATH leads to its nvcc, or failing any such, /usr/local/cuda leads to it


@dataclass(frozen=True)
class Problem:
    """One complaint of the loader's."""

    kind: ProblemKind
    words: str  # the loader's own
    name: str | None = None  # the soname, symbol version or symbol that is missing
    library: str | None = None  # the path of the copy that lacks the version, or of the bad file
    needed_by: str | None = None  # the path of the library that wants it


@dataclass(frozen=True)
class Load:
    """What the loader does when it is asked for a library. Every path is the `path` of a copy."""

    asked: tuple[str, ...]  # the names that were tried, in order; none if NCCL_NET_PLUGIN turns plugins off
    found: str | None = None  # None if no name led to a file
    nccl: str | None = None  # the NCCL that asked, whose search path counts, as does that of its env's Python
    after: str | None = None  # a library that the job had loaded before
    libraries: Mapping[str, str] = field(default_factory=dict)  # all that came with it: the path, by soname
    problems: tuple[Problem, ...] = ()
    # Libraries of the driver that are missing. A container gets them from its host, so they are not among its problems.
    from_host: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.found is not None and not self.problems


@dataclass(frozen=True)
class Module:
    """A kernel module that is loaded, or installed for the running kernel."""

    version: str | None = None  # None for one that states none, as the kernel's own efa does
    loaded: bool = True


@dataclass(frozen=True)
class Host:
    """What only a node has."""

    kernel: str | None = None
    instance_type: str | None = None
    driver: str | None = None  # the version of the loaded module, or else of the installed one
    driver_flavour: Literal["open", "proprietary"] | None = None
    # Those of nvidia, nvidia_uvm, nvidia_peermem, efa, efa_nv_peermem, ib_uverbs and gdrdrv that the node has.
    modules: Mapping[str, Module] = field(default_factory=dict)
    # By their full names, such as NVreg_RegistryDwords: the loaded driver's, or else those in modprobe.d.
    driver_options: Mapping[str, str] = field(default_factory=dict)
    container_toolkit: str | None = None  # its version
    fabric_manager: str | None = None  # its version
    gpus: tuple[str, ...] = ()  # the model of each GPU that the driver has
    efa_devices: tuple[str, ...] = ()  # their names in /sys/class/infiniband
    devices: tuple[str, ...] = ()  # those of /dev/nvidia*, /dev/infiniband/* and /dev/gdrdrv that exist
    memlock: str | None = None  # `ulimit -l`: "unlimited", or KiB


@dataclass(frozen=True)
class Gap:
    """Facts that could not be had."""

    topic: Topic
    reason: str  # a whole sentence


@dataclass(frozen=True)
class Survey:
    """The facts about one container or node."""

    subject: str  # the image's id, or the node as messages name it
    rank: int | None = None  # None for a container
    reached: bool = True  # False for a node that gave no answer, which has only a gap
    system: System = System()
    host: Host | None = None  # None for a container
    # Those of a job that bear on the stack, such as LD_LIBRARY_PATH and NVIDIA_REQUIRE_CUDA, with those of nccl.conf.
    variables: Mapping[str, str] = field(default_factory=dict)
    efa_installer: str | None = None
    driver_libraries: tuple[DriverLibrary, ...] = ()
    toolkits: tuple[Toolkit, ...] = ()
    cuda_runtimes: tuple[Library, ...] = ()
    nccls: tuple[Nccl, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    dead_plugins: tuple[str, ...] = ()  # the paths with a plugin's name that lead to no file that can be read
    libfabrics: tuple[Libfabric, ...] = ()
    libibverbs: tuple[RdmaLibrary, ...] = ()
    libefas: tuple[RdmaLibrary, ...] = ()
    gdrapis: tuple[Library, ...] = ()
    mpis: tuple[Mpi, ...] = ()
    # The plugin as each NCCL would load it, or one load with no NCCL if there is none. Empty after a gap in "loading".
    plugin_loads: tuple[Load, ...] = ()
    fabric_load: Load | None = None  # libfabric.so.1, as any program would load it
    provider_load: Load | None = None  # the provider for EFA, as the default libibverbs would load it
    nccl_loads: tuple[Load, ...] = ()  # each NCCL by itself
    stray_loads: tuple[Load, ...] = ()  # by its path, each build of aws-ofi-nccl that no NCCL takes
    # The plugin, or without one libfabric, `after` each libibverbs.so.1 that it would not have taken by itself.
    rival_loads: tuple[Load, ...] = ()
    gaps: tuple[Gap, ...] = ()

    @property
    def libraries(self) -> tuple[Library, ...]:
        """Every copy of every kind."""
        cuda = (*self.driver_libraries, *self.cuda_runtimes, *self.gdrapis)
        fabric = (*self.libfabrics, *self.libibverbs, *self.libefas)
        return (*cuda, *self.nccls, *self.plugins, *fabric, *self.mpis)

    def library(self, path: str | None) -> Library | None:
        """The copy that a load or a problem names, if it is of a kind that a survey lists."""
        return next((library for library in self.libraries if library.path == path), None)
