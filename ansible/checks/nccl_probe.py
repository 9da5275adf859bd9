"""Loads NCCL, and with --plugin the EFA plugin, as a job under this Python would. Prints the findings as lines."""

from __future__ import annotations

import ctypes
import glob
import importlib
import importlib.util
import mmap
import os
import re
import sys
import sysconfig

INTERFACES = range(1, 40)


def loaded(name: str) -> str | None:
    """The path of the library in this process whose file name starts so."""
    with open("/proc/self/maps") as maps:
        paths = (line.split(maxsplit=5)[-1].strip() for line in maps)
        return next((path for path in paths if os.path.basename(path).startswith(name)), None)


def nccl_of_the_env() -> str | None:
    """The path of the NCCL that pip or conda put into this Python's env, if there is one."""
    paths = glob.glob(os.path.join(sysconfig.get_path("purelib"), "nvidia/nccl/lib/libnccl.so.*"))
    if sys.prefix != "/usr":
        paths += glob.glob(os.path.join(sys.prefix, "lib/libnccl.so.2"))
    return paths[0] if paths else None


def load_nccl() -> tuple[str, str] | None:
    """The path and version of the NCCL that a job would get. PyTorch brings its own, as a library or linked in."""
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        torch_cuda = loaded("libtorch_cuda.so")
        if torch_cuda and not loaded("libnccl.so"):
            return torch_cuda, ".".join(map(str, torch.cuda.nccl.version()))
    own = loaded("libnccl.so") or nccl_of_the_env()
    try:
        library = ctypes.CDLL(own or "libnccl.so.2")
    except OSError as error:
        if not own and str(error).startswith("libnccl.so.2: cannot open"):
            return None
        sys.exit(f"NCCL does not load: {error}")
    code = ctypes.c_int()
    library.ncclGetVersion(ctypes.byref(code))
    major, rest = divmod(code.value, 10000 if code.value >= 20900 else 1000)
    return str(loaded("libnccl.so")), f"{major}.{rest // 100}.{rest % 100}"


def accepted_by(nccl: str) -> set[int]:
    """The plugin interfaces that an NCCL accepts. Its file names each one that it looks for."""
    with open(nccl, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return {int(number) for number in re.findall(rb"ncclNetPlugin_v(\d+)", content)}


def check_plugin(nccl: str, version: str) -> None:
    try:
        plugin = ctypes.CDLL("libnccl-net.so", os.RTLD_NOW)
    except OSError as error:
        sys.exit(f"The plugin does not load, so NCCL would fall back to TCP: {error}")
    offered = {number for number in INTERFACES if hasattr(plugin, f"ncclNetPlugin_v{number}")}
    accepted = accepted_by(nccl)
    if not offered & accepted:
        sys.exit(f"The plugin offers interfaces {sorted(offered)}, but NCCL {version} accepts {sorted(accepted)}.")
    print("plugin", loaded("libnccl-net"))
    print("libfabric", loaded("libfabric.so"))
    print("interface", f"v{max(offered & accepted)}")


def main() -> None:
    found = load_nccl()
    if found is None:
        print("nccl none")
        if "--plugin" in sys.argv:
            sys.exit("There is no NCCL to check the plugin against.")
        return
    path, version = found
    print(f"nccl {version} at {path}")
    if "--plugin" in sys.argv:
        check_plugin(path, version)


if __name__ == "__main__":
    main()
