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
    with open("/proc/self/maps") as maps:
        paths = (line.split(maxsplit=5)[-1].strip() for line in maps)
        return next((path for path in paths if os.path.basename(path).startswith(name)), None)


def load_nccl() -> tuple[str, str] | None:
    """Its path and version. PyTorch brings its own, as a library or linked in."""
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if not loaded("libnccl.so") and (path := loaded("libtorch_cuda.so")):
            return path, ".".join(map(str, torch.cuda.nccl.version()))
    from_pip = glob.glob(os.path.join(sysconfig.get_path("purelib"), "nvidia/nccl/lib/libnccl.so.*"))
    from_conda = glob.glob(os.path.join(sys.prefix, "lib/libnccl.so.2")) if sys.prefix != "/usr" else []
    own = loaded("libnccl.so") or next(iter(from_pip + from_conda), None)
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
    """NCCL names each interface that it looks for."""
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


if __name__ == "__main__":
    found = load_nccl()
    print("nccl", f"{found[1]} at {found[0]}" if found else "none")
    if "--plugin" in sys.argv:
        check_plugin(*found) if found else sys.exit("There is no NCCL to check the plugin against.")
