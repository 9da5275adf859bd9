"""`PYTHON compile_inputs`: describes all on this builder that can shape a compile. The task `bakery_compile` runs it.

Standard input is a JSON object with that task's `source`, `uses`, `packages` and `environment`. The output has the
`variables` that the build script is to get, and under `inputs` a digest of each thing, by a name in words.
A change that cannot matter may change a digest. One that can matter must.
With the argument `packages`, it prints only what the output has under that name: a digest of all system packages.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Collection, Iterable, Iterator

# Of the builder's own variables, the script gets only those that compilers and build tools read.
INHERITED = re.compile(
    r"CC|CXX|CPP|FC|LD|AR|AS|(C|CXX|CPP|F|FC|LD|MAKE)FLAGS|LIBS|CPATH|\w+_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH"
    r"|PKG_CONFIG_(PATH|LIBDIR)|CMAKE_PREFIX_PATH|NVCC_\w+|CUDA_(HOME|PATH)|OMPI_(CC|CXX|FC)|SOURCE_DATE_EPOCH"
)
NAMES_A_PROGRAM = re.compile(r"(OMPI_)?(CC|CXX|FC)|CPP|LD|AR|AS|NVCC|NVCC_CCBIN|CUDACXX|CUDAHOSTCXX")
NAMES_FOLDERS = re.compile(r"CPATH|\w+_INCLUDE_PATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_(PATH|LIBDIR)|CMAKE_PREFIX_PATH")
COMPILERS = ("cc", "c++", "gcc", "g++", "cpp", "gfortran", "clang", "clang++", "nvcc", "mpicc", "rustc", "go")
BUILD_TOOLS = ("as", "ld", "ar", "strip", "make", "cmake", "ninja", "meson", "autoconf", "automake", "libtoolize")
TOOLCHAIN_PACKAGE = re.compile(
    r"(gcc|g\+\+|cpp|gfortran|clang|llvm|(lib)?binutils|make|cmake|ninja|meson|autoconf|automake|libtool|pkgconf"
    r"|rustc?|cargo|golang)\d*(-.*)?|libc6|glibc"
)
DEVELOPMENT_PACKAGE = re.compile(r".*-(dev|devel|static)")
# These come with each update of the kernel, whose interface for programs stays the same within a series.
KERNEL_HEADERS = re.compile(r"linux-libc-dev|kernel[\d.]*-headers")
FOR_KERNEL_MODULES = re.compile(r"kernel.*-devel")
# Most of a CUDA toolkit's gigabytes are libraries that carry their exact version in their names.
READ_OF_CUDA = re.compile(
    r"bin/(nvcc.*|ptxas|nvlink|fatbinary|cudafe\+\+|crt/.*)|(include|nvvm/bin|nvvm/libdevice)/.*|version\.\w+"
    r"|lib64/lib(cudart|cudadevrt|culibos|nccl\.so$).*"
)
PARTS_OF_CUDA = ("bin", "include", "lib64", "nvvm", "version.json", "version.txt")
NOT_READ = (".git", "__pycache__")
USR = "/usr"
CPU_MODEL = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def of_file(path: str) -> str:
    """The digest of a file's bytes. A link that leads nowhere, or a device, has none."""
    if not os.path.isfile(path):
        return "no file"
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            hashed.update(chunk)
    return hashed.hexdigest()


def files_under(path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The path itself, or every file below it. Links are followed, as a compiler follows them."""
    if not os.path.isdir(path):
        if os.path.lexists(path):
            yield path
        return
    real = os.path.realpath(path)
    if real in above:
        return
    for name in sorted(os.listdir(path)):
        if name not in NOT_READ:
            yield from files_under(os.path.join(path, name), (*above, real))


def of_tree(top: str, left_out: Collection[str] = ()) -> list[tuple[str, bool, str]]:
    """A row for each file. Times, owners and the name of the top do not count."""
    paths = [path for path in files_under(top) if path not in left_out]
    return [(os.path.relpath(path, top), os.access(path, os.X_OK), of_file(path)) for path in paths]


def layout_of(top: str) -> list[tuple[str, int, str]]:
    """What else a script may copy from a folder: each mode, where each link leads, and the empty folders."""
    rows = []
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name not in NOT_READ]
        for path in (os.path.join(folder, name) for name in folders + names if name not in NOT_READ):
            target = os.readlink(path) if os.path.islink(path) else ""
            rows.append((os.path.relpath(path, top), os.lstat(path).st_mode, target))
    return sorted(rows)


def of_cuda(top: str) -> list[tuple[str, str | int]]:
    """A toolkit's compiler, headers and runtime by their bytes, and its other programs and libraries by size."""
    rows: list[tuple[str, str | int]] = []
    for part in PARTS_OF_CUDA:
        for path in filter(os.path.isfile, files_under(os.path.join(top, part))):
            name = os.path.relpath(path, top)
            rows.append((name, of_file(path) if READ_OF_CUDA.fullmatch(name) else os.path.getsize(path)))
    return rows


def of_pattern(pattern: str) -> dict[str, Any]:
    """Each file or folder that matches."""
    found: dict[str, Any] = {}
    for path in glob.glob(pattern):
        is_cuda = os.path.exists(os.path.join(path, "bin", "nvcc")) and os.path.isdir(os.path.join(path, "nvvm"))
        found[path] = of_cuda(path) if is_cuda else of_tree(path)
    return found


def output(*argv: str) -> str:
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, errors="replace", check=True)
    return done.stdout


class SystemPackages:
    """What dpkg or rpm has installed."""

    def __init__(self, packager: str) -> None:
        self.is_dpkg = packager == "apt"

    def versions(self) -> list[tuple[str, str]]:
        if self.is_dpkg:
            lines = output("dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Version}\n").splitlines()
        else:
            lines = output("rpm", "-qa", "--qf", "installed %{NAME} %{VERSION}-%{RELEASE}\n").splitlines()
        rows = [line.split(" ") for line in lines]
        return sorted((name, version) for status, name, version in rows if status == "installed")

    def files(self, name: str) -> list[str]:
        command = ("dpkg-query", "-L") if self.is_dpkg else ("rpm", "-ql")
        return output(*command, name).splitlines()


def of_programs(names: Iterable[str], path: str) -> dict[str, str]:
    """Those that are on the PATH, by their bytes, since a role may have put its own in a package's place."""
    found = {name: shutil.which(name, path=path) for name in names}
    return {name: of_file(place) for name, place in found.items() if place}


def of_gcc(path: str, option: str, names: Iterable[str]) -> dict[str, str]:
    """The programs or libraries that gcc says it uses."""
    gcc = shutil.which("gcc", path=path)
    if gcc is None:
        return {}
    places = {name: output(gcc, f"{option}={name}").strip() for name in names}
    return {name: of_file(place) for name, place in places.items() if os.path.isabs(place)}


def processor() -> list[str]:
    """Its model counts too, since a build may tune its code for the processor that it runs on."""
    lines = Path("/proc/cpuinfo").read_text(errors="replace").splitlines()
    model = {" ".join(line.split()) for line in lines if line.partition(":")[0].strip() in CPU_MODEL}
    return [platform.machine(), *sorted(model)]


def operating_system() -> list[str]:
    lines = Path("/etc/os-release").read_text(errors="replace").splitlines()
    return [line for line in lines if line.startswith(("ID=", "VERSION_ID="))]


def of_packages(system: SystemPackages, asked_for: Collection[str]) -> dict[str, Any]:
    """Every package that a build could compile with or against. `configure` finds some that nobody has named."""
    installed = [(name, version) for name, version in system.versions() if not FOR_KERNEL_MODULES.fullmatch(name)]
    kernel = {name: version for name, version in installed if KERNEL_HEADERS.fullmatch(name)}
    others = [(name, version) for name, version in installed if name not in kernel]
    return {
        "toolchain packages": [row for row in others if TOOLCHAIN_PACKAGE.fullmatch(row[0]) or row[0] in asked_for],
        "development packages": [row for row in others if DEVELOPMENT_PACKAGE.fullmatch(row[0])],
        "kernel headers": [re.findall(r"\d+\.\d+", version)[:1] for version in kernel.values()],
        "/usr/include": of_tree(f"{USR}/include", {path for name in kernel for path in system.files(name)}),
    }


def variables_of(task: dict[str, Any]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    return {**inherited, **task["environment"]}


def describe(task: dict[str, Any], system: SystemPackages) -> dict[str, Any]:
    """The script's variables, the digests, and the patterns of `uses` that match nothing."""
    variables = variables_of(task)
    path = variables.get("PATH", os.environ["PATH"])
    named = [word for name, value in variables.items() if NAMES_A_PROGRAM.fullmatch(name) for word in value.split()]
    searched = [part for name, value in variables.items() if NAMES_FOLDERS.fullmatch(name) for part in value.split(":")]
    parts = {
        "source": [of_tree(task["source"]), layout_of(task["source"])],
        "variables": variables,
        "processor": processor(),
        "operating system": operating_system(),
        "compiler": [of_programs([*COMPILERS, *named], path), of_gcc(path, "-print-prog-name", ("cc1", "cc1plus"))],
        "build tools": of_programs(BUILD_TOOLS, path),
        "C library": of_gcc(path, "-print-file-name", ("libc.so.6", "libstdc++.so", "libgcc.a")),
        **of_packages(system, {name for pair in task["packages"] for name in pair.split("/")}),
        "/usr/local": [of_pattern(f"{USR}/local/{part}") for part in ("include", "lib*/lib*", "lib*/pkgconfig")],
        "search paths": [of_pattern(glob.escape(folder)) for folder in searched if os.path.isabs(folder)],
        **{f"uses {pattern}": of_pattern(pattern) for pattern in task["uses"]},
    }
    return {
        "variables": variables,
        "inputs": {name: digest(part) for name, part in parts.items()},
        "absent": [pattern for pattern in task["uses"] if not glob.glob(pattern)],
        "packages": digest(system.versions()),
    }


def main() -> None:
    system = SystemPackages((Path(__file__).parent.parent / "packager").read_text().strip())
    if sys.argv[1:] == ["packages"]:
        print(json.dumps(digest(system.versions())))
        return
    task = json.load(sys.stdin)
    if not os.path.exists(task["source"]):
        sys.exit(f"There is no {task['source']} on the builder. Give `source` the path of a tar file or a folder.")
    try:
        described = describe(task, system)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:  # the compile itself may still work
        described = {"variables": variables_of(task), "inputs": {}, "absent": [], "trouble": str(error)}
    print(json.dumps(described))


if __name__ == "__main__":
    main()
