"""The vendors' base images: their listing in each region, and their root file systems."""

import fnmatch
import hashlib
import shutil
from pathlib import Path

from bakery.catalog import tables
from bakery.catalog.systems import MACHINE, Arch, System, host_arch
from bakery.core import files, process
from bakery.core.errors import BakeryError
from bakery.local.podman import Podman
from bakery.local.protocol import Caller
from bakery.local.store import Store

GUEST = Path(__file__).parent / "guest"
# What a cloud image has and a container image lacks.
_BOOT_PACKAGES = (
    "ca-certificates,cloud-init,curl,dbus,iproute2,libpam-systemd,openssh-server,procps,python3,"
    "python3-apt,sudo,systemd,systemd-sysv"
)
_DEBIAN_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_ARCHES: tuple[Arch, ...] = tuple(MACHINE)


def seed(store: Store, region: str) -> None:
    """List one public image for each system and architecture. Its files are made at the first launch."""
    for system in tables.shipped().systems.values():
        for arch in _ARCHES:
            name = system.image_pattern(arch).replace("*", "local")
            suffix = "0" + hashlib.sha256(f"{region}/{name}".encode()).hexdigest()[:16]
            if store.get("image", f"ami-{suffix}"):
                continue
            owner = Caller(system.owner, region)
            disk = {"SnapshotId": f"snap-{suffix}", "VolumeSize": 8, "Encrypted": False}
            snapshot = {**disk, "OwnerId": system.owner, "State": "completed"}
            store.add("snapshot", f"snap-{suffix}", owner, snapshot, layers=[f"os-{system.name}"])
            ebs = {**disk, "VolumeType": "gp3", "DeleteOnTermination": True}
            image = {
                "ImageId": f"ami-{suffix}",
                "Name": name,
                "Description": f"{system.title} for the local cloud",
                "OwnerId": system.owner,
                "State": "available",
                "Public": True,
                "CreationDate": "2026-01-01T00:00:00.000Z",
                "Architecture": arch,
                "ImageType": "machine",
                "VirtualizationType": "hvm",
                "EnaSupport": True,
                "RootDeviceType": "ebs",
                "RootDeviceName": system.root_device,
                "BlockDeviceMappings": [{"DeviceName": system.root_device, "Ebs": ebs}],
            }
            store.add("image", f"ami-{suffix}", owner, image, permissions=[{"Group": "all"}])


def public_parameter(store: Store, region: str, name: str) -> str | None:
    """The vendor's newest public image, as the vendor's own parameter would give it."""
    seed(store, region)
    for system in tables.shipped().systems.values():
        for arch in _ARCHES:
            if name == system.image_parameter(arch):
                images = [
                    (image.data["CreationDate"], image.id)
                    for image in store.all("image", Caller(system.owner, region))
                    if image.data["Public"]
                    and image.data["State"] == "available"
                    and fnmatch.fnmatchcase(image.data["Name"], system.image_pattern(arch))
                ]
                return str(max(images)[1])
    return None


def root_filesystem(system: System, cache: Path, podman: Podman) -> Path:
    """The system's files, made once and kept in the cache."""
    if system.container is None:
        raise BakeryError(f"The local cloud has no base for {system.title}.", "Give it a `container` in catalog.yaml.")
    prepare = (GUEST / "prepare").read_text()
    recipe = hashlib.sha256(f"{system.container}{host_arch()}{_BOOT_PACKAGES}{prepare}".encode()).hexdigest()
    root = cache / "bases" / f"{system.name}-{recipe[:12]}"
    root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.locked(root.with_suffix(".lock")):
        if not root.exists():
            draft = root.with_suffix(".draft")
            process.run(["rm", "-rf", "--one-file-system", draft])
            if system.container.startswith("bootstrap:"):
                _bootstrap(system.container.partition(":")[2], draft)
            else:
                podman.export(system.container, draft)
            podman.run_once(draft, GUEST, ["/bin/sh", "prepare", system.ssh_user, _BOOT_PACKAGES])
            draft.rename(root)
    return root


def _bootstrap(suite: str, target: Path) -> None:
    if not shutil.which("mmdebstrap") or not _DEBIAN_KEYS.exists():
        raise BakeryError(
            "A Debian base is made by mmdebstrap with debian-archive-keyring, and one of them is missing.",
            "Install both: `sudo scripts/system-packages` does so on Debian and Ubuntu.",
        )
    options = ["--mode=root", "--variant=apt", "--format=directory", f"--keyring={_DEBIAN_KEYS}"]
    hook = '--customize-hook=rm -f "$1/etc/resolv.conf" "$1/etc/hostname"'
    process.run(["mmdebstrap", *options, hook, f"--include={_BOOT_PACKAGES}", suite, target], timeout=1800)
