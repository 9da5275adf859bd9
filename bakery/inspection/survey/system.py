"""The operating system, its loader, and the settings that a job gets."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from bakery.inspection.survey import elf
from bakery.inspection.survey.model import INSTALLERS_RECORD, System
from bakery.inspection.survey.site import Site, texts

_GLIBC_LOADERS = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}
_OS_RELEASES = ("/etc/os-release", "/usr/lib/os-release")
_RELEVANT = re.compile(
    r"PATH|LD_LIBRARY_PATH|LD_PRELOAD|CONDA_PREFIX|VIRTUAL_ENV"
    r"|(NCCL|OFI|FI|EFA|AWS_OFI|RDMAV|IBV|NVIDIA|CUDA|OMPI|OPAL|PMIX|HPCX|UCX|NVSHMEM)_\w+"
)


@dataclass(frozen=True)
class Glibc:
    loader: str
    libc: str
    version: str | None


def find_glibc(site: Site, architecture: str) -> Glibc | None:
    name = _GLIBC_LOADERS.get(architecture, "/")
    loader = site.resolve([name]).get(name)
    if loader is None:
        return None
    beside_it = posixpath.join(posixpath.dirname(loader.path), "libc.so.6")
    candidates = [beside_it, f"/lib/{architecture}-linux-gnu/libc.so.6", "/lib64/libc.so.6", "/lib/libc.so.6"]
    found = site.resolve(candidates)
    libc = next((found[path] for path in candidates if path in found), None)
    if libc is None:
        return None
    binary = elf.read(site, [libc], [libc])[libc]
    # Alpine's gcompat has both names, and is not glibc.
    if not any(version.startswith("GLIBC_") for version in binary.defines):
        return None
    return Glibc(name, libc.path, binary.find(r"GNU C Library[^\n]* version (\d+\.\d+)"))


def describe(site: Site, architecture: str, glibc: Glibc | None) -> System:
    found = texts(site, _OS_RELEASES)
    text = next((found[path] for path in _OS_RELEASES if path in found), "")
    release = {name: value.strip().strip("\"'") for name, value in _assignments(text).items()}
    has_musl = bool(site.resolve([f"/lib/ld-musl-{architecture}.so.1"]))
    return System(
        id=release.get("ID"),
        version=release.get("VERSION_ID"),
        name=release.get("PRETTY_NAME"),
        architecture=architecture,
        libc="glibc" if glibc else "musl" if has_musl else None,
        glibc=glibc.version if glibc else None,
    )


def efa_installer(site: Site) -> str | None:
    """The version of the last installer that ran."""
    record = texts(site, [INSTALLERS_RECORD]).get(INSTALLERS_RECORD, "")
    found = re.findall(r"EFA installer version: *(\d[\w.]*)", record)
    return found[-1] if found else None


def job_variables(site: Site, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that bear on the stack. NCCL fills in those that are unset from the user's file, then from /etc."""
    own_file = environment.get("NCCL_CONF_FILE") or posixpath.join(environment.get("HOME", "/"), ".nccl.conf")
    files = texts(site, [own_file, "/etc/nccl.conf"])
    variables = dict(environment)
    for path in (own_file, "/etc/nccl.conf"):
        for name, value in _assignments(files.get(path, "")).items():
            # The loader has read its variables by then.
            if not name.startswith("LD_"):
                variables.setdefault(name, value)
    return {name: value for name, value in sorted(variables.items()) if _RELEVANT.fullmatch(name)}


def _assignments(text: str) -> dict[str, str]:
    """The NAME=VALUE lines of a file. Of two for one name the first holds, as in NCCL."""
    return dict(reversed(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)))
