"""Lists the builder's folders whose contents will not be in the image: `left_out.py TARGET [ROOT]`.

It writes them to TARGET as JSON, for environments.py to pass over.
"""

from __future__ import annotations

import glob
import json
import os
import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

NOT_OF_THE_IMAGE = ("/dev", "/proc", "/run", "/sys")
# wipe.sh empties these. bakery's inputs and the build folder are in /var/tmp.
WIPED = ("/tmp", "/var/tmp", "/opt/conda/pkgs", "/var/cache/dnf", "/var/cache/yum", "/var/lib/cloud/instances")
WIPED_IN_HOMES = (".ansible", ".cache/pip", ".cache/uv", ".conda/pkgs")
DISK_FILE_SYSTEMS = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "vfat", "xfs", "zfs")
INSTANCE_STORE_MODEL = "Amazon EC2 NVMe Instance Storage"


class Mount(NamedTuple):
    """A line of /proc/self/mountinfo."""

    device: str  # as MAJOR:MINOR
    folder: str  # of that device
    place: str
    kind: str


def mounts(root: str) -> Iterator[Mount]:
    table = Path(f"{root}/proc/self/mountinfo")
    if not table.exists():
        return
    for line in os.fsdecode(table.read_bytes()).rstrip("\n").split("\n"):
        fields = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) for field in line.split(" ")]
        yield Mount(fields[2], fields[3], fields[4], fields[fields.index("-") + 1])


def is_instance_store(device: Path) -> bool:
    """Whether a block device in /sys is a disk of the host, a partition of one, or a volume made of such."""
    device = device.resolve()
    for model in (device / "device/model", device.parent / "device/model"):
        if model.is_file() and model.read_text(errors="replace").strip() == INSTANCE_STORE_MODEL:
            return True
    return any(map(is_instance_store, device.glob("slaves/*")))


def foreign_mounts(root: str) -> Iterator[str]:
    """Where something is mounted that the image will not hold, or that it holds in another place."""
    is_container = os.path.exists(f"{root}/run/.containerenv")  # whose image has the root file system alone
    walked: list[Mount] = []
    on_top = {mount.place: mount for mount in mounts(root)}
    for mount in sorted(on_top.values(), key=lambda each: (len(each.folder), len(each.place))):
        is_volume = mount.kind in DISK_FILE_SYSTEMS and not is_container
        is_second_view = any(each.device == mount.device and is_in(mount.folder, each.folder) for each in walked)
        if mount.place == "/":
            walked.append(mount)
        elif not is_volume or is_second_view or is_instance_store(Path(f"{root}/sys/dev/block/{mount.device}")):
            yield root + mount.place
        else:
            walked.append(mount)


def is_in(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def left_out(root: str) -> list[str]:
    homes = [f"{root}/root", *glob.glob(f"{glob.escape(root)}/home/*")]
    folders = [root + path for path in (*NOT_OF_THE_IMAGE, *WIPED)]
    folders += [f"{home}/{path}" for home in homes for path in WIPED_IN_HOMES]
    return [*folders, *foreign_mounts(root)]


def main(target: str, root: str = "/") -> None:
    Path(target).write_text(json.dumps(left_out(os.path.realpath(root).rstrip("/"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
