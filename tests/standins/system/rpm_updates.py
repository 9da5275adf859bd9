#!/usr/bin/python3.13
"""rpm_updates.py SYSTEM: after `disguise`, install made-up packages and publish updates and advisories for them.

From the AL2023 user guide, "Using Deterministic upgrades through versioned repositories" and "Applying security updates
in-place": each release has a repository, which also holds the packages of the earlier ones, `latest` is the newest,
and the version of system-release says which one dnf reads. Amazon Linux 2 has one repository.
No dependency ties openssh to the version of openssl-libs that it needs (scylladb/scylla-cluster-tests#13376).
"""

import platform
import shutil
import sys
import tempfile
from pathlib import Path

import repository
from repository import Stub, run

RELEASES = Path("/opt/standin/releases")
OLD, NEW = "2023.1.20990101", "2023.2.20990201"
FIXED = ("fixed", "held", "nvidia-driver", "wants-driver", "wants-kernel", "content", "openssl-libs")
WITHOUT_ADVISORY = ("plain", "openssh")


def stubs(system, version, release):
    kernel = "kernel6.12" if system == "amzn2023" else "kernel"
    made = {name: Stub(name, version) for name in FIXED + WITHOUT_ADVISORY}
    made["fixed-devel"] = Stub("fixed-devel", version, tags=[f"Requires: fixed = {version}"])
    made["content"].tags = ["Requires: nvidia-driver", f"Requires: {kernel}"]
    made["wants-driver"].tags = [f"Requires: nvidia-driver >= {version}"]
    if version == "2":
        made["wants-kernel"].tags = [f"Requires: {kernel} >= 6.12.1-2"]
        made["libnew"] = Stub("libnew", version)
        made["fixed"].tags = ["Requires: libnew"]
    if system == "amzn2023":
        made["system-release"] = Stub(
            "system-release", release, tags=[f"Provides: system-release(releasever) = {release}"]
        )
    return list(made.values())


def build(made, system, folder):
    with tempfile.TemporaryDirectory() as top:
        Path(top, "stubs.spec").write_text(repository.spec(made, system))
        run("rpmbuild", "-bb", f"--define=_topdir {top}", f"--define=_rpmdir {folder}", f"{top}/stubs.spec")
    run("createrepo_c", folder)


def advise(folder, system, packages):
    """Publish a security advisory for each name, version and build."""
    updates = []
    for number, (name, version, built) in enumerate(packages, start=1):
        package = f'name="{name}" epoch="0" version="{version}" release="{built}.{system}" arch="{platform.machine()}"'
        updates.append(
            f'<update status="final" type="security" version="1"><id>ALAS-2099-{number:04}</id><title>{name}</title>'
            f"<severity>Important</severity><pkglist><collection><package {package}><filename>{name}.rpm</filename>"
            "</package></collection></pkglist></update>"
        )
    (folder / "updateinfo.xml").write_text(f"<updates>{''.join(updates)}</updates>")
    run("modifyrepo_c", folder / "updateinfo.xml", folder / "repodata")


def main(system):
    old, new = RELEASES / OLD, RELEASES / NEW
    shutil.copytree(repository.REPOSITORY, old)
    build(stubs(system, "1", OLD), system, old)
    shutil.copytree(old, new)
    build(stubs(system, "2", NEW), system, new)
    (RELEASES / "latest").symlink_to(NEW)
    kernel = "kernel6.12" if system == "amzn2023" else "kernel"
    advise(new, system, [(kernel, "6.12.1", 2), *((name, "2", 1) for name in FIXED)])

    first = [stub for stub in stubs(system, "1", OLD) if stub.name != "fixed-devel"]
    run("rpm", "--install", *(next(old.glob(f"*/{stub.name}-{stub.version}-*.rpm")) for stub in first))
    release = "latest"
    if system == "amzn2023":
        release = "$releasever"
        Path("/etc/dnf/vars/releasever").unlink()
    Path("/etc/yum.repos.d/stubs.repo").write_text(f"[stubs]\nname=Stubs\nbaseurl=file://{RELEASES}/{release}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
