"""Adds what is installed to the manifest: `inventory.py DRAFT TARGET`. Runs on the builder."""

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


def conda_packages(prefix: Path) -> list[dict[str, str]]:
    keys = ("name", "version", "build", "channel", "subdir")
    records = (json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json")))
    rows = [{key: record.get(key, "") for key in keys} for record in records]
    # conda writes a channel's address, and micromamba its name.
    return [{**row, "channel": row["channel"].replace(f"/{row['subdir']}", "").rpartition("/")[2]} for row in rows]


def pip_packages(prefix: Path) -> list[dict[str, str]]:
    found = {}
    for info in prefix.glob("lib/python3*/site-packages/*.dist-info"):
        installer = info / "INSTALLER"
        if (info / "METADATA").exists() and installer.exists() and installer.read_text().strip() in ("pip", "uv"):
            headers = HeaderParser().parsestr((info / "METADATA").read_text(errors="replace"))
            found[str(headers["Name"])] = str(headers["Version"])
    return [{"name": name, "version": version} for name, version in sorted(found.items())]


def kernel() -> str | None:
    """A container runs the host's kernel, which is no part of the image."""
    if not os.path.exists("/run/.containerenv"):
        return platform.release()
    return max((Path(path).parent.name for path in glob.glob("/lib/modules/*/kernel")), default=None)


def main(draft: str, target: str, packager: str) -> None:
    prefixes = [Path(path) for pattern in PREFIXES for path in sorted(glob.glob(pattern))]
    prefixes = [prefix for prefix in prefixes if (prefix / "conda-meta").is_dir() and not prefix.is_symlink()]
    manifest = json.loads(Path(draft).read_text())
    manifest["kernel"] = kernel()
    manifest["packages"] = {
        "system": system_packages(packager),
        "conda": {str(prefix): conda_packages(prefix) for prefix in prefixes},
        "pip": {str(prefix): pip_packages(prefix) for prefix in prefixes if pip_packages(prefix)},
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
