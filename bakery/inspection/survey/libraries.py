"""The facts about each kind of library. A file's content is believed before its package, and that before its name."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bakery.core import versions
from bakery.inspection.survey import model
from bakery.inspection.survey.copies import Copy
from bakery.inspection.survey.surroundings import Surroundings

# A text that is nothing but a version, as autoconf's VERSION is: 2.1.0, 1.22.0amzn4.0 or 4.1.7rc1, but not 127.0.0.1.
_BARE_VERSION = r"(?<![ -~])([1-9]\.\d+\.\d+(?:[a-z-][\w.-]*)?)\0"
# The texts of features that the plugin compiles in only if libfabric's headers have them (aws/aws-ofi-nccl#241).
_SINCE_LIBFABRIC_1_18 = r"(FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES|FI_OPT_CUDA_API_PERMITTED)"
_MPI_FLAVOURS = {
    "Intel MPI": (r"(Intel\(R\) MPI Library)", r"Intel\(R\) MPI Library (\d{4}[\d.]*)"),
    "Open MPI": (r"(Open MPI)", r"ident: (\d[\w.]*)"),
    "MPICH": (r"(MPICH)", r"MPICH Version:\s*(\d[\w.]*)"),
}


@dataclass(frozen=True)
class Describer:
    """Turns copies into the model's libraries."""

    surroundings: Surroundings
    variables: Mapping[str, str]
    defaults: Collection[str] | None  # the paths that the loader takes, or None if it could not be asked
    in_library_path: Collection[str]  # the copies of libcuda that a folder of LD_LIBRARY_PATH has

    def _common(self, copy: Copy, in_content: str | None = None, in_name: str | None = None) -> dict[str, Any]:
        sources = {"content": in_content, "package": self.surroundings.package_version(copy), "name": in_name}
        source = next((source for source, version in sources.items() if version), None)
        return {
            "path": copy.path,
            "links": copy.links,
            "origin": self.surroundings.origin(copy.path),
            "environment": self.surroundings.environment(copy.path),
            "version": sources[source] if source else None,
            "version_source": source,
            "architecture": copy.binary.architecture,
            "soname": copy.binary.soname,
            "defines": copy.binary.defines,
            "needs": copy.binary.needs,
            "default": None if self.defaults is None else copy.path in self.defaults,
        }

    def nccl(self, copy: Copy) -> model.Nccl:
        version = copy.binary.find(r"NCCL version (\d+\.\d+\.\d+)") or copy.binary.find(r"(\d+\.\d+\.\d+)\+cuda\d")
        return model.Nccl(
            **self._common(copy, version, _numbers_in_name(copy, r"(\d+\.\d+\.\d+)")),
            cuda=copy.binary.find(r"\d\+cuda(\d+\.\d+)"),
            # Only a whole text is a name that it looks up. Its messages also name interfaces that it refuses.
            interfaces=_numbers(copy.binary.find_all(r"ncclNetPlugin_v(\d+)\0")),
        )

    def plugin(self, copy: Copy) -> model.Plugin:
        binary = copy.binary
        needs_libfabric = any(name.startswith("libfabric") for name in binary.needs)
        # The path counts too, since a damaged file tells nothing.
        is_named_ofi = bool(re.search(r"ofi[-_]nccl|libnccl-net-ofi", copy.path))
        least = binary.find(r"requires at least libfabric version (\d+\.\d+)")
        if not least and binary.find(_SINCE_LIBFABRIC_1_18):
            least = "1.18"
        return model.Plugin(
            **self._common(copy, binary.find(r"aws-ofi-nccl (\d+\.\d+[\w.-]*)")),
            is_ofi=needs_libfabric or is_named_ofi or bool(binary.find(r"(aws-ofi-nccl|NET/OFI)")),
            interfaces=_numbers(re.findall(r"^ncclNetPlugin_v(\d+)$", "\n".join(binary.exports), re.MULTILINE)),
            least_libfabric=least,
        )

    def libfabric(self, copy: Copy) -> model.Libfabric:
        # Its name has only libtool's number: libfabric.so.1.20.0 is 1.17.0.
        candidates = {found for found in copy.binary.find_all(_BARE_VERSION) if versions.at_least(found, "1.4")}
        version = candidates.pop() if len(candidates) == 1 else None
        return model.Libfabric(**self._common(copy, version), has_efa=self._has_efa_provider(copy))

    def _has_efa_provider(self, libfabric: Copy) -> bool:
        # Every build has the word "efa", in its order of providers. Only the provider's log has its functions' names.
        if any(name.startswith("libefa") for name in libfabric.binary.needs) or libfabric.binary.find(r"\0(efa_\w+)\0"):
            return True
        own_folder = posixpath.join(posixpath.dirname(libfabric.path), "libfabric")
        folders = (self.variables.get("FI_PROVIDER_PATH") or own_folder).lstrip("@+").split(":")
        return any(posixpath.join(folder, "libefa-fi.so") in self.surroundings.listed for folder in folders)

    def rdma_library(self, copy: Copy) -> model.RdmaLibrary:
        named = " ".join([*copy.binary.defines, *(name for names in copy.binary.needs.values() for name in names)])
        abi = max(_numbers(re.findall(r"IBVERBS_PRIVATE_(\d+)", named)), default=None)
        providers = set()
        if copy.kind == "libibverbs":
            names = (posixpath.basename(path) for path in self.surroundings.listed)
            providers = {found[1] for name in names if (found := re.fullmatch(rf"lib(.+)-rdmav{abi}\.so", name))}
        # The content has no release. The name has it after two numbers of the ABI: libibverbs.so.1.14.56.1.
        common = self._common(copy, in_name=_numbers_in_name(copy, r"\d+\.\d+\.(\d+\.\d+(?:\.\d+)*)"))
        return model.RdmaLibrary(**common, private_abi=abi, providers=tuple(sorted(providers)))

    def driver_library(self, copy: Copy) -> model.DriverLibrary:
        version = _numbers_in_name(copy, r"(\d{3}\.[\d.]+)")
        role: Literal["driver", "compat", "stub"] = "driver"
        if "/stubs/" in copy.path or copy.binary.find(r"(stub version of)"):
            role = "stub"
        elif re.search(r"[/-]compat[^/]*/", copy.path):
            role = "compat"
        common = self._common(copy, in_name=version)
        return model.DriverLibrary(**common, role=role, in_library_path=copy.path in self.in_library_path)

    def cuda_runtime(self, copy: Copy) -> model.Library:
        # libcudart.so.11.0 is the soname of all from 11.0 to 11.8, and so tells only the major version.
        version = _numbers_in_name(copy, r"(\d+\.\d+\.\d+)") or _numbers_in_name(copy, r"(\d+)(?:\.\d+)?")
        return model.Library(**self._common(copy, in_name=version))

    def gdrapi(self, copy: Copy) -> model.Library:
        return model.Library(**self._common(copy, in_name=_numbers_in_name(copy, r"(\d+\.\d+)")))

    def mpi(self, copy: Copy) -> model.Mpi:
        for flavour, (sign, stated_version) in _MPI_FLAVOURS.items():
            if copy.binary.find(sign):
                version = copy.binary.find(stated_version) or copy.binary.find(_BARE_VERSION)
                return model.Mpi(**self._common(copy, version), flavour=flavour)
        return model.Mpi(**self._common(copy))


def _numbers(digits: Sequence[str]) -> tuple[int, ...]:
    return tuple(sorted(set(map(int, digits))))


def _numbers_in_name(copy: Copy, pattern: str) -> str | None:
    """The pattern's group, if it matches all that follows `.so.` in the file's own name."""
    found = re.search(rf"\.so\.{pattern}$", copy.path)
    return found[1] if found else None
