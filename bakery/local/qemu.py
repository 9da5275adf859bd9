"""Instances that boot their image's own kernel. QEMU loads the kernel directly, so the image needs no boot loader."""

import os
import re
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path

from bakery.catalog.systems import host_arch
from bakery.core import process
from bakery.core.errors import BakeryError
from bakery.local import bases, host

# Where the virtual machine's disk gets its first process and cloud-init's seed.
_LENT = "/var/lib/local-cloud"
_MEMORY_MIB = 4096
_MOST_CPUS = 4
_KERNEL_OPTIONS = (
    "root=/dev/vda",
    "rootfstype=ext4",
    "rw",
    f"init={_LENT}/boot-vm",
    "net.ifnames=0",
    # The files come from a container, so they have no SELinux labels; and the disk is new.
    "selinux=0",
    "fsck.mode=skip",
    # A boot that fails must end QEMU, and not wait at a prompt.
    "panic=-1",
    "rd.shell=0",
    "rd.emergency=poweroff",
    # An emulated CPU can miss systemd's usual 90 seconds.
    "systemd.default_timeout_start_sec=600",
)


def _version_order(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path.name)]


def boot_files(root: Path) -> tuple[Path, Path]:
    """The newest kernel of a root file system, and its initramfs."""
    kernels = [path for path in root.glob("boot/vmlinuz-*") if "rescue" not in path.name]
    if not kernels:
        raise BakeryError("The image has no kernel in /boot.")
    kernel = max(kernels, key=_version_order)
    release = kernel.name.removeprefix("vmlinuz-")
    for name in (f"initrd.img-{release}", f"initramfs-{release}.img"):
        if (root / "boot" / name).is_file():
            return kernel, root / "boot" / name
    raise BakeryError(f"The image's kernel {release} has no initramfs in /boot.")


def command(port: int, kvm: bool) -> list[str]:
    """QEMU's command line. It runs in the machine's folder, since QEMU's options cannot hold every path."""
    arm = host_arch() == "arm64"
    console = "ttyAMA0" if arm else "ttyS0"
    options = {
        "-machine": "virt" if arm else "q35",
        "-accel": "kvm" if kvm else "tcg",
        "-cpu": "host" if kvm else "max",
        "-smp": str(min(os.cpu_count() or 1, _MOST_CPUS)),
        "-m": str(_MEMORY_MIB),
        "-kernel": "kernel",
        "-initrd": "initramfs",
        "-append": " ".join([*_KERNEL_OPTIONS, f"console={console}"]),
        "-drive": "file=disk,format=raw,if=virtio,cache=unsafe",
        # `restrict` keeps the machine from reaching anything, the host's loopback included.
        "-netdev": f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22",
        "-serial": "file:console.log",
        "-display": "none",
        "-pidfile": "qemu.pid",
    }
    argv = [host.qemu_program(), "-nodefaults", "-no-reboot", "-daemonize"]
    for name, value in options.items():
        argv += [name, value]
    return [*argv, "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"]


class Qemu:
    """The virtual machines of one cloud. Each keeps its files in a folder of its instance's disk."""

    def __init__(self, disks: Path) -> None:
        self._disks = disks

    def _folder(self, instance_id: str) -> Path:
        return self._disks / instance_id / "vm"

    def start(self, instance_id: str, root: Path, seed: Path, hostname: str, disk_gib: int) -> None:
        """Boot a machine, and at its first boot make its disk from `root`."""
        host.require(host.kernel_problems())
        folder = self._folder(instance_id)
        folder.mkdir(exist_ok=True)
        if not (folder / "disk").exists():
            kernel, initramfs = boot_files(root)
            shutil.copyfile(kernel, folder / "kernel")
            shutil.copyfile(initramfs, folder / "initramfs")
            _make_disk(folder, root, seed, hostname, disk_gib)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (folder / "port").write_text(str(port))
        process.run(command(port, host.has_kvm()), cwd=folder)

    def ssh_address(self, instance_id: str, address: str) -> tuple[str, int]:
        return "127.0.0.1", int((self._folder(instance_id) / "port").read_text())

    def pid(self, instance_id: str) -> int:
        """QEMU's process id, or 0 if it does not run.

        A pid file outlives a crash of the host, so the process must also hold this machine's disk.
        """
        folder = self._folder(instance_id)
        with suppress(OSError, ValueError):
            pid = int((folder / "qemu.pid").read_text())
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):  # it was closed meanwhile
                    if descriptor.samefile(folder / "disk"):
                        return pid
        return 0

    def exit_code(self, instance_id: str) -> int | None:
        """Always None, since a power-off and a reboot both just end the machine."""
        return None

    def remove(self, instance_id: str, grace: int) -> None:
        """End the machine at once: a boot test's disk holds nothing that is worth a shutdown."""
        pid = self.pid(instance_id)
        if not pid:
            return
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        process.await_end(pid)

    def last_words(self, instance_id: str) -> str:
        """The end of the console, without its colours."""
        console = (self._folder(instance_id) / "console.log").read_text(errors="replace")
        return process.tail(re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", console), 25)


def _make_disk(folder: Path, root: Path, seed: Path, hostname: str, disk_gib: int) -> None:
    """Make a sparse copy of `root`. debugfs adds the lent files, so the host never writes through the image's links."""
    process.run(["mkfs.ext4", "-q", "-F", "-d", root, "draft", f"{disk_gib}G"], cwd=folder)
    shutil.copytree(seed, folder, dirs_exist_ok=True)
    shutil.copyfile(bases.GUEST / "boot-vm.sh", folder / "boot-vm")
    (folder / "boot-vm").chmod(0o755)
    (folder / "hostname").write_text(f"{hostname}\n")
    writes = [f"write {name} {name}" for name in ("boot-vm", "hostname", "meta-data", "user-data")]
    script = "\n".join([f"mkdir {_LENT}", f"cd {_LENT}", *writes, ""])
    process.run(["debugfs", "-w", "-f", "-", "draft"], cwd=folder, stdin=script)
    (folder / "draft").rename(folder / "disk")
