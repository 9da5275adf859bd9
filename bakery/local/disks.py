"""Disks as stacks of overlay layers. A snapshot moves the top layer, so its cost does not grow with size."""

import os
import secrets
import shutil
import threading
from collections.abc import Collection
from pathlib import Path

from bakery.catalog.systems import System
from bakery.core import files, process
from bakery.core.errors import BakeryError
from bakery.local import bases
from bakery.local.layout import Layout
from bakery.local.podman import ROOTLESS, Podman


class Disks:
    """The folders `layers`, `disks` and `trash` of one cloud. A disk is an instance's own layer over shared ones."""

    def __init__(self, layout: Layout, cache: Path, podman: Podman) -> None:
        self.root = layout.root
        self.catalog_file = layout.catalog_file
        self.bases_under_way = layout.bases_under_way
        self.cache = cache
        self.podman = podman

    def create_folders(self) -> None:
        for folder in ("layers", "disks", "trash"):
            (self.root / folder).mkdir(exist_ok=True)
        shutil.rmtree(self.bases_under_way, ignore_errors=True)  # a killed server's
        self.bases_under_way.mkdir()

    def _cached_base(self, system: System) -> Path:
        """The system's files. While they are being made, a notice tells the commands that wait for a launch."""
        notice = self.bases_under_way / system.name
        if not bases.place_in_cache(system, self.cache).exists():
            notice.touch()
        try:
            return bases.root_filesystem(system, self.cache, self.podman)
        finally:
            notice.unlink(missing_ok=True)

    def _provide_base(self, layer: str) -> None:
        """Give the cloud its own copy of a base. Images need it for good, and the cache may be emptied."""
        target = self.root / "layers" / layer
        with files.locked(self.root / f"{layer}.lock"):
            if target.exists():
                return
            name = layer.removeprefix("os-")
            system = bases.systems(self.catalog_file).get(name)
            if system is None:
                raise BakeryError(f"The local cloud has no base for {name}.", "Give it a `container` in catalog.yaml.")
            source = self._cached_base(system)
            draft = self.root / "disks" / f"{layer}-{secrets.token_hex(4)}"
            linking = process.run(["cp", "-al", source, draft], check=False)
            if linking.returncode:  # the cache is on another file system
                process.run(["rm", "-rf", draft])
                process.run(["cp", "-a", source, draft])
            draft.rename(target)

    def mount(self, instance_id: str, layers: list[str], target: Path) -> None:
        """Mount an instance's disk over `layers`, which begin with the base."""
        if not layers:
            raise BakeryError("The image has no snapshot to boot from.")
        self._provide_base(layers[0])
        self.unmount(target)
        disk = Path("disks", instance_id)
        # Relative paths, because the options cannot hold a comma or colon.
        lower = ":".join(f"layers/{layer}" for layer in reversed(layers))
        options = f"lowerdir={lower},upperdir={disk}/top,workdir={disk}/work,index=off,metacopy=off"
        options += ",userxattr" if ROOTLESS else ",redirect_dir=on"
        target.mkdir(parents=True, exist_ok=True)
        # `volatile` spares the builder every fsync; kernels before 5.10 lack it.
        mounting = self._try_mount(disk, f"{options},volatile", target)
        if mounting.returncode:
            mounting = self._try_mount(disk, options, target)
        if mounting.returncode:
            remedy = "Set BAKERY_HOME to a folder on ext4, XFS or Btrfs."
            raise BakeryError(f"Cannot mount an overlay on {self.root}: {mounting.stderr.strip()}", remedy)

    def _try_mount(self, disk: Path, options: str, target: Path) -> process.Completed:
        # A volatile mount leaves a mark in its work folder, which would refuse the next mount.
        process.run(["rm", "-rf", disk / "work"], cwd=self.root)
        for folder in ("top", "work"):
            (self.root / disk / folder).mkdir(parents=True, exist_ok=True)
        (self.root / disk / "top").chmod(0o755)
        return process.run(["mount", "-t", "overlay", "overlay", "-o", options, target], cwd=self.root, check=False)

    @staticmethod
    def unmount(target: Path) -> None:
        if os.path.ismount(target):
            process.run(["umount", "--lazy", target])

    def freeze(self, instance_id: str, layer: str, *, running: bool) -> None:
        """Make a layer of what the instance has changed. Unless it runs, it must then stack on that layer."""
        top = self.root / "disks" / instance_id / "top"
        target = self.root / "layers" / layer
        if running:
            # Files may vanish under the copy, as they may under a snapshot without a reboot.
            done = process.run(["cp", "-a", "--reflink=auto", top, target], check=False)
            if problems := [line for line in done.stderr.splitlines() if "No such file" not in line]:
                raise BakeryError(problems[0])
        elif top.exists():
            top.rename(target)
        else:
            target.mkdir()
        threading.Thread(target=os.sync, daemon=True).start()

    def hand_over(self, holder: str, new_holder: str) -> None:
        """Move a disk between an instance that is halted and a detached volume. One that never booted has no files."""
        disk = self.root / "disks" / holder
        if disk.exists():
            disk.rename(self.root / "disks" / new_holder)

    def discard(self, holder: str) -> None:
        """Delete the disk of an instance or of a detached volume, in the background."""
        self._throw_away(self.root / "disks" / holder)

    def keep_only(self, used: Collection[str]) -> None:
        """Delete every layer that is neither a base nor among `used`, in the background."""
        for layer in (self.root / "layers").iterdir():
            if layer.name not in used and not layer.name.startswith("os-"):
                self._throw_away(layer)

    def _throw_away(self, folder: Path) -> None:
        if folder.exists():
            folder.rename(self.root / "trash" / secrets.token_hex(8))
            threading.Thread(target=self.empty_trash, daemon=True).start()

    def empty_trash(self) -> None:
        with files.locked(self.root / "trash"):
            process.run(["rm", "-rf", "--one-file-system", *(self.root / "trash").iterdir()], check=False)
