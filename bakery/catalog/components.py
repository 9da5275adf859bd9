"""Components. Each is one model here and one role of the same name, whose variables are `NAME_FIELD`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bakery.catalog import downloads
from bakery.catalog.component import Archive, Component, Download, Environment, Name, Target, Url, Version
from bakery.core.files import Json
from bakery.core.validation import Model, matching
from bakery.core.versions import numbers

Package = Annotated[str, matching(r"[A-Za-z0-9][\w.+:~=*-]*", "a package name")]
Spec = Annotated[str, matching(r"[^\n\r]+", "a package specification on one line")]


def _implied_source(data: Any, source: str, *keys: str) -> Any:
    """Naming an archive chooses the source that takes one."""
    named = isinstance(data, dict) and any(data.get(key) for key in keys)
    return {**data, "source": source} if named else data


class Devtools(Component):
    packages: tuple[Package, ...] = Field((), description="More system packages.")

    def additions_over(self, parent: Self) -> Self | None:
        added = tuple(package for package in self.packages if package not in parent.packages)
        return self.model_copy(update={"packages": added}) if added else None

    def on_top_of(self, parent: Self) -> Self:
        return self.model_copy(update={"packages": parent.packages + self.packages})


class CondaEnv(Model):
    conda: tuple[Spec, ...] = Field((), description="conda-forge specs.")
    pip: tuple[Spec, ...] = Field((), description="pip specs.")
    requirements: Path | None = Field(None, description="A pip requirements file.")
    aliases: tuple[Name, ...] = Field((), description="Other names that activate this env.")


class Conda(Component):
    envs: dict[Name, CondaEnv] = Field({}, description="Named envs.")

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = ["base", *self.envs, *(alias for env in self.envs.values() for alias in env.aliases)]
        if repeated := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"'{repeated[0]}' is already the name of an env or alias.")
        return self

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        named = {f"envs/{n}": Environment(e.conda, e.pip, e.requirements) for n, e in self.envs.items()}
        return {"conda": Environment(("conda", "pip", "python=3.12")), **named}

    def variables(self, target: Target) -> Json:
        aliases = {alias: name for name, env in self.envs.items() for alias in env.aliases}
        return {"envs": sorted(self.envs), "aliases": aliases}

    def additions_over(self, parent: Self) -> Self | None:
        if any(parent.envs.get(name, env) != env for name, env in self.envs.items()):
            raise ValueError
        added = {name: env for name, env in self.envs.items() if name not in parent.envs}
        return self.model_copy(update={"envs": added}) if added else None

    def on_top_of(self, parent: Self) -> Self:
        return self.model_validate({"envs": parent.envs | self.envs})


class _Module(Component, Download):
    builds_modules = True

    @property
    def only_for_a_kernel(self) -> bool:
        return self.url is None


class Nvlsm(Download):
    version: Version = Field("2025.03.1", description="Its version.")


class NvidiaDriver(_Module):
    version: Version = Field(description="The full version, such as 580.167.08.")
    source: Literal["runfile", "distro"] = Field("runfile", description="`distro` is Debian's non-free package.")
    flavour: Literal["open", "proprietary"] | None = Field(None, description="Default: what the targets need.")
    fabric_manager: Download = Field(default_factory=Download, description="Installed for NVSwitch targets.")
    nvlsm: Nvlsm = Field(default_factory=Nvlsm, description="Installed for B200 and B300 targets.")

    @property
    def only_for_a_kernel(self) -> bool:
        return self.url is None and self.source == "runfile"

    def flavour_for(self, target: Target) -> str:
        return self.flavour or next(iter(target.driver_flavours), "open")

    @staticmethod
    def extras(target: Target) -> list[str]:
        switched = [kind.gpu.capability for kind in target.types if kind.gpu and kind.nvswitch]
        if not switched:
            return []
        if max(switched) >= 100:
            return ["fabric_manager", "nvlsm"]
        return ["fabric_manager"]

    def archives(self, target: Target) -> dict[str, Archive]:
        arch = target.arch
        extras = {
            "fabric_manager": self.fabric_manager.archive(downloads.driver_extra("fabricmanager", self.version, arch)),
            "nvlsm": self.nvlsm.archive(downloads.driver_extra("nvlsm", self.nvlsm.version, arch)),
        }
        wanted = {name: extras[name] for name in self.extras(target)}
        runfile = {"nvidia_driver": self.archive(downloads.nvidia_driver(self.version, arch))}
        return wanted | (runfile if self.source == "runfile" else {})

    def variables(self, target: Target) -> Json:
        flavour = self.flavour_for(target)
        # As on EKS, these GPUs run the proprietary driver without its GSP firmware.
        no_gsp = flavour == "proprietary" and any(gpu.name in ("T4", "A10G") for gpu in target.gpus)
        return super().variables(target) | {"flavour": flavour, "extras": self.extras(target), "no_gsp": no_gsp}


class Gdrcopy(_Module):
    version: Version = Field(description="Such as 2.5.1.")

    def archives(self, target: Target) -> dict[str, Archive]:
        return {"gdrcopy": self.archive(downloads.gdrcopy(self.version))}


class EfaDriver(_Module):
    version: Version = Field(description="A release of amzn-drivers, such as 3.1.0.")

    def archives(self, target: Target) -> dict[str, Archive]:
        return {"efa_driver": self.archive(downloads.efa_driver(self.version))}


class Efa(Component, Download):
    builds_modules = True
    source: Literal["installer", "distro", "base"] = Field(
        "installer", description="AWS's installer, Debian 13's packages, or what the base image has."
    )
    version: Version | None = Field(None, description="The installer's, such as 1.50.0.")
    signature: bool | None = Field(
        None, description="Verify `URL.sig` against AWS's key. Default: if no checksum is known or given."
    )
    key_url: Url | None = Field(None, description="Where that key is; its fingerprint stays pinned.")

    @model_validator(mode="before")
    @classmethod
    def _archive_means_installer(cls, data: Any) -> Any:
        data = _implied_source(data, "installer", "url")
        if isinstance(data, dict) and data.get("source", "installer") == "installer" and not data.get("version"):
            raise ValueError("give the installer's `version`, or `source: distro`.")
        return (
            data
            if not isinstance(data, dict) or data.get("source") in (None, "installer")
            else data | {"version": None}
        )

    def archives(self, target: Target) -> dict[str, Archive]:
        if self.version is None:
            return {}
        installer = self.archive(downloads.efa_installer(self.version))
        if not (self.signature or (self.signature is None and not self.url and not installer.sha256)):
            return {"efa": installer}
        path, mark, query = installer.url.partition("?")
        signature = Archive(f"{path}.sig{mark}{query}", signed=True)
        return {
            "efa": installer,
            "efa.sig": signature,
            "efa.key": Archive(self.key_url or downloads.EFA_KEY, signed=True),
        }

    def variables(self, target: Target) -> Json:
        return super().variables(target) | {"signature": "efa.sig" in self.archives(target)}


class Cuda(Component, Download):
    version: Version = Field(description="Such as 13.0.")
    source: Literal["conda-forge", "nvidia"] = Field(
        "conda-forge", description="conda-forge's compiler and runtime, or NVIDIA's full toolkit."
    )
    packages: tuple[Spec, ...] = Field((), description="More of conda-forge's CUDA, such as libcublas-dev.")

    @model_validator(mode="before")
    @classmethod
    def _archive_means_nvidia(cls, data: Any) -> Any:
        return _implied_source(data, "nvidia", "url")

    @model_validator(mode="after")
    def _has_a_runfile(self) -> Self:
        if self.source == "nvidia" and not self.url and not self._runfile:
            raise ValueError(f"give the runfile's `url`; bakery knows those of {', '.join(downloads.CUDA_RUNFILES)}.")
        return self

    @property
    def release(self) -> str:
        return ".".join(map(str, numbers(self.version)[:2]))

    @property
    def _runfile(self) -> str | None:
        return next((known for known in downloads.CUDA_RUNFILES if self.version in (known, known[:-2])), None)

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        parts = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-driver-dev", "cuda-cuobjdump")
        wanted = Environment((f"cuda-version={self.release}", *parts, *self.packages))
        return {"cuda": wanted} if self.source == "conda-forge" else {}

    def archives(self, target: Target) -> dict[str, Archive]:
        default = downloads.cuda_toolkit(self._runfile, target.arch) if self._runfile else ""
        return {"cuda": self.archive(default)} if self.source == "nvidia" else {}

    def variables(self, target: Target) -> Json:
        return super().variables(target) | {"release": self.release}


class Nccl(Component, Download):
    replaceable = True
    version: Version = Field(description="Such as 2.29.3.")
    source: Literal["conda-forge", "source"] = Field("conda-forge", description="A `tag` or `url` implies `source`.")
    tag: Annotated[str, matching(r"\w[\w./-]*", "a git tag or commit")] | None = Field(
        None, description="A tag or commit of NVIDIA/nccl. Default: `vVERSION-1`."
    )

    @model_validator(mode="before")
    @classmethod
    def _archive_means_source(cls, data: Any) -> Any:
        return _implied_source(data, "source", "url", "tag")

    def environments(self, siblings: "Components") -> dict[str, Environment]:
        cuda = (f"cuda-version={siblings.cuda.release}",) if siblings.cuda else ()
        return {"nccl": Environment((f"nccl={self.version}", *cuda))} if self.source == "conda-forge" else {}

    def archives(self, target: Target) -> dict[str, Archive]:
        default = downloads.nvidia_source("nccl", self.tag or f"v{self.version}-1")
        return {"nccl": self.archive(default)} if self.source == "source" else {}

    def variables(self, target: Target) -> Json:
        return super().variables(target) | {"gencode": target.gencode}


class AwsOfiNccl(Component, Download):
    source: Literal["source", "installer"] = Field("source", description="Compile it, or use the EFA installer's.")
    version: Version | None = Field(None, description="Such as 1.19.2; required to compile it.")

    @model_validator(mode="before")
    @classmethod
    def _archive_means_source(cls, data: Any) -> Any:
        data = _implied_source(data, "source", "url")
        if isinstance(data, dict) and data.get("source", "source") == "source" and not data.get("version"):
            raise ValueError("give a `version` to compile, or `source: installer`.")
        return data

    def archives(self, target: Target) -> dict[str, Archive]:
        if self.source == "installer" or self.version is None:
            return {}
        release_asset = downloads.plugin(self.version)
        tag_archive = downloads.plugin_tag_archive(self.version)
        known = downloads.SHA256.get(tag_archive)
        # Where only the tag's archive has a known checksum, that is worth running autotools for.
        if known and not self.url and not self.sha256:
            return {"aws_ofi_nccl": Archive(tag_archive, known, alternative=release_asset)}
        if known and self.sha256 == known:
            return {"aws_ofi_nccl": self.archive(tag_archive)}
        return {"aws_ofi_nccl": self.archive(release_asset)}


class NcclTests(Component, Download):
    version: Version = Field(description="Such as 2.19.6.")

    def archives(self, target: Target) -> dict[str, Archive]:
        return {"nccl_tests": self.archive(downloads.nvidia_source("nccl-tests", f"v{self.version}"))}

    def variables(self, target: Target) -> Json:
        architectures = [f"sm_{number}" for number in target.capabilities]
        return super().variables(target) | {"gencode": target.gencode, "architectures": architectures}


class Docker(Component, Download):
    gpu: bool = Field(True, description="Install NVIDIA's container toolkit, which is the download.")
    toolkit_version: Version = Field("1.19.1", description="Its version.")

    def archives(self, target: Target) -> dict[str, Archive]:
        default = downloads.container_toolkit(self.toolkit_version, target.arch, target.system.packager == "apt")
        return {"docker": self.archive(default)} if self.gpu else {}


class OldPaths(Component):
    def additions_over(self, parent: Self) -> Self | None:
        return self  # again, for what the child adds


class Components(Model):
    """In the order in which they are installed. The driver precedes EFA, whose module is built against it."""

    devtools: Devtools | None = Field(None, description="Compilers and everyday tools.")
    conda: Conda | None = Field(None, description="conda from conda-forge, and named envs.")
    nvidia_driver: NvidiaDriver | None = Field(None, description="NVIDIA's driver, under DKMS.")
    gdrcopy: Gdrcopy | None = Field(None, description="GDRCopy's library and module.")
    cuda: Cuda | None = Field(None, description="CUDA at /usr/local/cuda.")
    efa_driver: EfaDriver | None = Field(None, description="The `efa` module alone, for `efa: {source: distro}`.")
    efa: Efa | None = Field(None, description="rdma-core, libfabric and Open MPI.")
    nccl: Nccl | None = Field(None, description="NCCL, inside /usr/local/cuda.")
    aws_ofi_nccl: AwsOfiNccl | None = Field(None, description="The plugin that takes NCCL over EFA.")
    nccl_tests: NcclTests | None = Field(None, description="nccl-tests with MPI, at /opt/nccl-tests.")
    docker: Docker | None = Field(None, description="Docker, with GPU support.")
    old_paths: OldPaths | None = Field(None, description="Links at the paths that older launchers use.")

    def present(self) -> dict[str, Component]:
        return {name: component for name, component in self if component is not None}
