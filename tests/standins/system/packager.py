#!/usr/bin/python3.13
"""yum, dnf, rpm, dracut and Ubuntu's apt-get, by the name it is called by. Refuses unknown options and names."""

import fnmatch
import os
import re
import sys
from pathlib import Path

TOOL, ARGUMENTS = Path(sys.argv[0]).name, sys.argv[1:]
INSTALLED = Path("/var/lib/standin")
KERNEL = os.listdir("/lib/modules")[0]
KERNEL_NAME = "kernel" if Path("/usr/bin/yum").exists() else "kernel6.12"

COMMON = """autoconf automake bzip2 dkms file gcc git infiniband-diags kmod libtool make patch psmisc python3 rsync
tar tmux unzip"""
RPM = f"""{COMMON} docker gcc-c++ gcc14 gnupg2 hwloc-devel iproute iproute-tc libibumad libxml2 nfs-utils
openssh-clients xz"""
DEVEL = f"{KERNEL_NAME}-devel-{KERNEL.rpartition('.')[0]}"
OFFERED = {
    "yum": f"{RPM} {DEVEL} pkgconfig yum-plugin-versionlock",
    "dnf": f"{RPM} {DEVEL} {DEVEL.replace('devel', 'modules-extra')} pkgconf-pkg-config python3-dnf-plugin-versionlock",
    "apt-get": f"{COMMON} build-essential ca-certificates curl docker.io g++ gnupg iproute2 libhwloc-dev libibumad3"
    " nfs-common openssh-client pkg-config xz-utils",
}


def check_offered(names):
    if unknown := [name for name in names if name not in OFFERED[TOOL].split() and not name.endswith(".deb")]:
        sys.exit(f"{TOOL}: no package {' '.join(unknown)} available")


def installed(patterns=("*",)):
    return sorted(name for name in os.listdir(INSTALLED) if any(fnmatch.fnmatch(name, p) for p in patterns))


def rpm():
    match ARGUMENTS:
        case ["-qa", "--qf", form, *patterns]:
            for name in installed(patterns or ["*"]):
                line = form.replace("%{NAME}", name).replace("%{EVR}", "1-1").replace("%{ARCH}", "x86_64")
                print(line.replace("\\n", "\n"), end="")
        case ["-qf", "--qf", "%{NAME}\\n", path] if Path(path).exists():
            print(KERNEL_NAME)
        case ["-q", *names] if not any(name.startswith("-") for name in names):
            sys.exit(not set(names) <= set(installed()))
        case _:
            sys.exit(f"rpm: unknown arguments {ARGUMENTS}")


def yum_or_dnf():
    strict = ["--setopt=skip_missing_names_on_install=False"] * (TOOL == "yum")
    match ARGUMENTS:
        case ["install", "-y", *names] if names[: len(strict)] == strict:
            check_offered(names := names[len(strict) :])
            for name in names:
                (INSTALLED / name.replace(DEVEL, f"{KERNEL_NAME}-devel")).touch()
            if "gcc14" in names:
                os.symlink("gcc-14", "/usr/bin/gcc14-gcc")
        case ["remove", "-y", *names]:
            for name in names:
                (INSTALLED / name).unlink()
        case ["swap", "-y", "gnupg2-minimal", "gnupg2-full"] if TOOL == "dnf":
            (INSTALLED / "gnupg2-minimal").rename(INSTALLED / "gnupg2")
            os.rename("/usr/bin/gpg.full", "/usr/bin/gpg")
        case ["versionlock", "add", *names] if installed(["*versionlock"]) and set(names) <= set(installed()):
            path = Path("/etc/yum/pluginconf.d" if TOOL == "yum" else "/etc/dnf/plugins", "versionlock.list")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.writelines(f"0:{name}-1-1.*\n" if TOOL == "yum" else f"{name}-0:1-1.*\n" for name in names)
        case _:
            sys.exit(f"{TOOL}: unknown arguments {ARGUMENTS}")


def apt_get():
    if "install" in ARGUMENTS:
        check_offered([word for word in ARGUMENTS[ARGUMENTS.index("install") + 1 :] if not word.startswith("-")])
    # Ubuntu's docker.io holds the client too.
    os.execv("/usr/bin/apt-get.real", ["apt-get", *ARGUMENTS, *["docker-cli"] * ("docker.io" in ARGUMENTS)])


def dracut():
    if not re.fullmatch(rf"--force --kver {re.escape(KERNEL)}", " ".join(ARGUMENTS)):
        sys.exit(f"dracut: unknown arguments {ARGUMENTS}")


{"rpm": rpm, "yum": yum_or_dnf, "dnf": yum_or_dnf, "apt-get": apt_get, "dracut": dracut}[TOOL]()
