"""Adds what is installed to the manifest: `inventory.py INPUTS TARGET PACKAGER`. Runs on the builder.

INPUTS is the folder that holds the draft, manifest.json, and the helpers.
"""

from __future__ import annotations

import glob
import json
import os
import platform
import shutil
import subprocess
import sys
from email.parser import HeaderParser
from pathlib import Path

PREFIXES = ("/opt/conda", "/opt/conda/envs/*", "/opt/bakery/*")


def output(*argv: str) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def system_packages(packager: str) -> list[dict[str, str]]:
    if packager == "apt":
        listing = output("dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Version} ${Architecture}\n")
    else:
        listing = output("rpm", "-qa", "--qf", "installed %{NAME} %{EVR} %{ARCH}\n")
    rows = sorted(line.split() for line in listing.splitlines() if line.startswith("installed "))
    return [{"name": name, "version": version, "arch": arch} for _, name, version, arch in rows]


def conda_prefixes() -> list[Path]:
    """The folders that hold a conda env. An alias is a link, and is left out."""
    folders = [Path(path) for pattern in PREFIXES for path in sorted(glob.glob(pattern))]
    return [folder for folder in folders if (folder / "conda-meta").is_dir() and not folder.is_symlink()]


def conda_packages(prefix: Path) -> list[dict[str, str]]:
    packages = []
    for path in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(path.read_text())
        package = {key: record.get(key, "") for key in ("name", "version", "build", "channel", "subdir")}
        # conda writes a channel's address, and micromamba its name.
        address = package["channel"].replace(f"/{package['subdir']}", "")
        package["channel"] = address.rpartition("/")[2]
        packages.append(package)
    return packages


def pip_packages(prefix: Path) -> list[dict[str, str]]:
    """The packages that pip or uv put into an env. conda's own have a .dist-info too."""
    found = {}
    for info in prefix.glob("lib/python3*/site-packages/*.dist-info"):
        installer = info / "INSTALLER"
        if (info / "METADATA").exists() and installer.exists() and installer.read_text().strip() in ("pip", "uv"):
            headers = HeaderParser().parsestr((info / "METADATA").read_text(errors="replace"))
            found[str(headers["Name"])] = str(headers["Version"])
    return [{"name": name, "version": version} for name, version in sorted(found.items())]


def main(inputs: str, target: str, packager: str) -> None:
    prefixes = conda_prefixes()
    from_pip = {str(prefix): pip_packages(prefix) for prefix in prefixes}
    manifest = json.loads(Path(inputs, "manifest.json").read_text())
    # It is empty in a container that holds no kernel.
    manifest["kernel"] = output(f"{inputs}/bin/image-kernel").strip() or None
    manifest["packages"] = {
        "system": system_packages(packager),
        "conda": {str(prefix): conda_packages(prefix) for prefix in prefixes},
        "pip": {prefix: packages for prefix, packages in from_pip.items() if packages},
    }
    manifest["builder"] = {
        "cpus": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "kernel": platform.release(),
        "glibc": platform.libc_ver()[1],
        "gcc": output("gcc", "-dumpversion").strip() if shutil.which("gcc") else None,
        "python": platform.python_version(),
    }
    Path(target).parent.mkdir(mode=0o755, exist_ok=True)
    Path(target).write_text(json.dumps(manifest, indent=1) + "\n")
    Path(target).chmod(0o644)


if __name__ == "__main__":
    main(*sys.argv[1:])
