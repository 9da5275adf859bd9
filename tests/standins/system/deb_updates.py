#!/usr/bin/python3
"""deb_updates.py [later]: install made-up packages, and make an archive with updates for them apt's only source.

With `later` it only publishes one more update in that archive.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import apt_archive
from apt_archive import control

MIRROR = Path("/opt/standin/mirror")
INSTALLED = ("fixed", "both", "plain", "held", "linux-image-made-up", "nvidia-driver", "wants-driver")
# As a real package does, it asks whether it may restart its service.
RESTART = "#!/bin/sh\n/usr/sbin/policy-rc.d fixed restart\necho $? >/etc/fixed.restart\n"


def files_of_fixed(version):
    return {"etc/fixed.conf": f"{version}\n", "DEBIAN/conffiles": "/etc/fixed.conf\n"}


def install():
    with tempfile.TemporaryDirectory() as folder:
        debs = [
            apt_archive.build(Path(folder), control(name, 1), files_of_fixed(1) if name == "fixed" else {})
            for name in INSTALLED
        ]
        subprocess.run(["dpkg", "--install", *debs], check=True)
    Path("/etc/fixed.conf").write_text("mine\n")  # so that dpkg has a question to ask
    subprocess.run(["apt-mark", "hold", "held"], check=True)
    subprocess.run(["apt-mark", "auto", "both"], check=True)


def publish():
    fixes = [control(name, 2) for name in ("both", "held", "linux-image-made-up", "nvidia-driver", "libnew")]
    fixes += [control("fixed", 2, "Depends: libnew"), control("wants-driver", 2, "Depends: nvidia-driver (>= 2)")]
    apt_archive.publish(MIRROR, "trixie-security", fixes, {"fixed": files_of_fixed(2) | {"DEBIAN/postinst": RESTART}})
    apt_archive.publish(MIRROR, "trixie-updates", [control("both", 3), control("plain", 3)])
    for path in Path("/etc/apt/sources.list.d").iterdir():
        path.unlink()
    Path("/etc/apt/sources.list").write_text(apt_archive.as_lines(MIRROR, ["trixie-updates"]))
    Path("/etc/apt/sources.list.d/fixes.sources").write_text(apt_archive.as_a_stanza(MIRROR, ["trixie-security"]))


if __name__ == "__main__":
    if sys.argv[1:] == ["later"]:
        apt_archive.publish(MIRROR, "trixie-updates", [control("plain", 4)])
    else:
        install()
        publish()
