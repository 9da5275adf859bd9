"""The life of an instance: boot, stop, snapshot and termination, each in the background as on EC2."""

import base64
import ipaddress
import json
import logging
import os
import secrets
import shutil
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from bakery.aws import tags
from bakery.core import process, times
from bakery.core.errors import BakeryError
from bakery.local import bases, podman
from bakery.local.disks import Disks
from bakery.local.gateway import Gateway
from bakery.local.layout import Identity
from bakery.local.qemu import Qemu
from bakery.local.store import Resource, Store

log = logging.getLogger(__name__)

_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48, "stopping": 64, "stopped": 80}
_REBOOTED = 129  # the container's exit code when the instance reboots itself
_SSH_WAIT = 45
_VM_SSH_WAIT = 900  # an emulated CPU takes minutes to boot


def state(instance: Resource) -> str:
    return str(instance.data["State"]["Name"])


def is_virtual(instance: Resource) -> bool:
    """Whether it boots its image's own kernel under QEMU, and is not a container."""
    return tags.OWN_KERNEL in tags.of(instance.data)


def loopback_address() -> str:
    """Random, so that two clouds on one machine do not meet."""
    return "127." + ".".join(str(2 + secrets.randbelow(250)) for _ in range(3))


class Machines:
    """Callers hold the store's lock. The work on one instance runs in order, without that lock."""

    def __init__(self, store: Store, identity: Identity, root: Path, cache: Path) -> None:
        self.store = store
        self.runtime = identity.runtime
        self.podman = podman.Podman(identity.id)
        self.disks = Disks(root, cache, self.podman)
        self.qemu = Qemu(root / "disks")
        self.gateway = Gateway(identity.ssh_port, self._route)
        self._queues: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        self._boots: dict[str, int] = defaultdict(int)
        self._sshd: dict[str, tuple[str, int]] = {}

    def live(self) -> list[Resource]:
        return [instance for instance in self.store.all("instance") if state(instance) != "terminated"]

    def _engine(self, instance: Resource) -> podman.Podman | Qemu:
        return self.qemu if is_virtual(instance) else self.podman

    def free_addresses(self) -> list[str]:
        taken = {instance.data.get("PrivateIpAddress") for instance in self.live()}
        return [str(host) for host in list(self.podman.subnet.hosts())[1:] if str(host) not in taken]

    def start(self, instance: Resource) -> Future[None]:
        self._set(instance, "pending")
        return self._enqueue(instance, self._boot)

    def stop(self, instance: Resource, reason: str = "Client.UserInitiatedShutdown") -> Future[None]:
        self._set(instance, "stopping", reason)
        return self._enqueue(instance, self._power_off)

    def terminate(self, instance: Resource, reason: str = "Client.UserInitiatedShutdown") -> Future[None]:
        self._set(instance, "shutting-down", reason)
        return self._enqueue(instance, self._destroy)

    def reboot(self, instance: Resource) -> Future[None]:
        def work(instance: Resource) -> None:
            self._halt(instance, grace=30)
            self._boot(instance)

        return self._enqueue(instance, work)

    def snapshot(self, instance: Resource, reboot: bool, done: Callable[[list[str] | None], None]) -> None:
        """Calls `done` under the store's lock, with the layers, or with None on failure."""

        def work(instance: Resource) -> None:
            if is_virtual(instance):  # what it changed is in its disk's file, and no layer
                with self.store.lock:
                    return done(None)
            layer, running = f"layer-{secrets.token_hex(8)}", state(instance) == "running"
            if running and reboot:
                self._halt(instance, grace=30)
            with self.store.lock:
                try:
                    self.disks.freeze(instance.id, layer, running=running and not reboot)
                except (BakeryError, OSError):
                    log.exception("snapshot of %s", instance.id)
                    return done(None)
                layers = [*instance.private["layers"], layer]
                if reboot or not running:
                    instance.private["layers"] = layers
                    self.store.save(instance)
                done(layers)
            return self._boot(instance) if running and reboot else None

        self._enqueue(instance, work)

    def set_public_address(self, instance: Resource, address: str | None) -> None:
        self.gateway.close(instance.data.pop("PublicIpAddress", ""))
        instance.data["PublicDnsName"] = address or ""
        if address:
            instance.data["PublicIpAddress"] = address
            self.gateway.open(address)
        self.store.save(instance)

    def collect_layers(self) -> None:
        holders = [*self.store.all("snapshot"), *self.live()]
        self.disks.keep_only({layer for holder in holders for layer in holder.private.get("layers", [])})

    def resume(self) -> None:
        """Pick up after a kill or a reboot of the host: adopt what still runs, and finish what was begun."""
        for instance in self.live():
            if state(instance) == "shutting-down":
                self.terminate(instance)
            elif state(instance) == "stopping":
                self.stop(instance)
            elif state(instance) != "stopped":
                self._enqueue(instance, self._adopt)
        threading.Thread(target=self.disks.empty_trash, daemon=True).start()

    def shut_down(self) -> None:
        with self.store.lock:
            ending = [self._lose(instance) for instance in self.live() if state(instance) != "stopped"]
        wait(ending, timeout=90)
        if self.runtime.exists() or self.store.all("instance"):
            # A stopped instance keeps its address, and so the network must stay.
            if not self.live() and shutil.which("podman"):
                self.podman.remove_network()
            with suppress(OSError):
                self.runtime.rmdir()

    def abandon(self) -> None:
        """The cloud's folder was deleted: end its containers, and write nothing."""
        for instance in self.live():
            self._halt(instance, grace=0)
        if self.runtime.exists():
            self.podman.remove_network()
            shutil.rmtree(self.runtime, ignore_errors=True)

    def _lose(self, instance: Resource) -> Future[None]:
        """The host went away under the instance."""
        doomed = state(instance) == "shutting-down" or instance.data.get("InstanceLifecycle") == "spot"
        return (self.terminate if doomed else self.stop)(instance, "Server.ScheduledStop")

    def _set(self, instance: Resource, name: str, reason: str = "", details: str = "") -> None:
        instance.data["State"] = {"Code": _CODES[name], "Name": name}
        if reason:
            instance.data["StateReason"] = {"Code": reason, "Message": f"{reason}: {details}".rstrip(": ")}
        elif name == "pending":
            instance.data.pop("StateReason", None)
        self.store.save(instance)

    def _enqueue(self, instance: Resource, work: Callable[[Resource], None]) -> Future[None]:
        def guarded() -> None:
            try:
                work(instance)
            except Exception as error:
                log.exception("instance %s", instance.id)
                with self.store.lock:
                    self._set(instance, "shutting-down", "Server.InternalError", str(error))
                self._destroy(instance)

        return self._queues[instance.id].submit(guarded)

    def _boot(self, instance: Resource) -> None:
        if state(instance) not in ("pending", "running"):
            return
        folder = self.runtime / instance.id
        self.runtime.mkdir(mode=0o700, exist_ok=True)
        self.disks.mount(instance.id, instance.private["layers"], folder / "root")
        self._write_seed(instance, folder / "lent")
        root, lent, hostname = folder / "root", folder / "lent", instance.private["hostname"]
        if is_virtual(instance):
            self.qemu.start(instance.id, root, lent / "seed", hostname, instance.private["disk"]["VolumeSize"])
        else:
            address, base = instance.data["PrivateIpAddress"], instance.private["layers"][0]
            self.podman.start(instance.id, root, lent, address, hostname, base)
        self._adopt(instance)

    def _adopt(self, instance: Resource) -> None:
        if not (pid := self._engine(instance).pid(instance.id)):
            with self.store.lock:
                if state(instance) in ("pending", "running"):
                    self._lose(instance)
            return
        self._boots[instance.id] += 1
        threading.Thread(target=self._watch, args=(instance, pid, self._boots[instance.id]), daemon=True).start()
        self._sshd[instance.id] = self._engine(instance).ssh_address(instance.id, instance.data["PrivateIpAddress"])
        self._await_sshd(instance, pid)
        with self.store.lock:
            if state(instance) in ("pending", "running"):
                address = instance.data.get("PublicIpAddress")
                self.set_public_address(instance, address or (instance.private["public"] and loopback_address()))
                self._set(instance, "running")

    def _await_sshd(self, instance: Resource, pid: int) -> None:
        """Packer pauses for seconds if its first try fails, so `running` waits for sshd, within reason."""
        deadline = time.monotonic() + (_VM_SSH_WAIT if is_virtual(instance) else _SSH_WAIT)
        while time.monotonic() < deadline and state(instance) == "pending" and os.path.exists(f"/proc/{pid}"):
            with suppress(OSError), socket.create_connection(self._sshd[instance.id], timeout=2) as sshd:
                if sshd.recv(4) == b"SSH-":
                    return
            time.sleep(0.05)
        if is_virtual(instance) and state(instance) == "pending":
            console = self.qemu.last_words(instance.id)
            raise BakeryError("The image did not boot on its own kernel. Its console ends:", details=console)

    def _watch(self, instance: Resource, pid: int, boot: int) -> None:
        process.await_end(pid)

        def ended(instance: Resource) -> None:
            if self._boots[instance.id] != boot:
                return
            if self._engine(instance).exit_code(instance.id) == _REBOOTED:
                self._halt(instance, grace=0)
                self._boot(instance)
                return
            with self.store.lock:
                if state(instance) in ("pending", "running"):
                    end = self.terminate if instance.private["shutdown"] == "terminate" else self.stop
                    end(instance, "Client.InstanceInitiatedShutdown")

        with self.store.lock:
            if self._boots[instance.id] == boot:
                self._enqueue(instance, ended)

    def _halt(self, instance: Resource, grace: int) -> None:
        self._boots[instance.id] += 1
        self._sshd.pop(instance.id, None)
        self._engine(instance).remove(instance.id, grace)
        folder = self.runtime / instance.id
        self.disks.unmount(folder / "root")
        shutil.rmtree(folder, ignore_errors=True)

    def _power_off(self, instance: Resource) -> None:
        self._halt(instance, grace=30)
        with self.store.lock:
            if not any(a.data.get("InstanceId") == instance.id for a in self.store.all("elastic-ip")):
                self.set_public_address(instance, None)
            if state(instance) == "stopping":
                self._set(instance, "stopped")

    def _destroy(self, instance: Resource) -> None:
        self._halt(instance, grace=0)
        self.disks.discard(instance.id)
        with self.store.lock:
            for address in self.store.all("elastic-ip"):
                if address.data.get("InstanceId") == instance.id:
                    for key in ("InstanceId", "AssociationId", "NetworkInterfaceId"):
                        del address.data[key]
                    self.store.save(address)
            self.set_public_address(instance, None)
            if volume := self.store.get("volume", instance.data["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]):
                volume.data.update(State="available", Attachments=[])
                (self.store.remove if instance.private["disk"].get("DeleteOnTermination") else self.store.save)(volume)
            instance.private["ended"] = times.iso()
            self._set(instance, "terminated")
            self.collect_layers()

    @staticmethod
    def _write_seed(instance: Resource, lent: Path) -> None:
        """What the instance reads at boot. The host never writes inside an instance's own files."""
        (lent / "seed").mkdir(parents=True, exist_ok=True)
        identity = {"instance-id": instance.id, "public-keys": instance.private["public_keys"]}
        (lent / "seed/meta-data").write_text(json.dumps(identity))
        (lent / "seed/user-data").write_bytes(base64.b64decode(instance.private["user_data"]))
        (lent / "environment").write_text("".join(f"{k}={v}\n" for k, v in podman.lent_variables().items()))
        shutil.copyfile(bases.GUEST / "boot", lent / "boot")
        if bundle := podman.ca_bundle():
            shutil.copyfile(bundle, lent / "ca.crt")

    def _route(self, public: str, client: str) -> tuple[str, int] | None:
        with self.store.lock:
            instance = next((i for i in self.live() if i.data.get("PublicIpAddress") == public), None)
            if instance is None:
                return None
            groups = [self.store.get("security-group", g["GroupId"]) for g in instance.data["SecurityGroups"]]
            allowed = any(
                ipaddress.ip_address(client) in ipaddress.ip_network(cidr["CidrIp"], strict=False)
                for group in groups
                if group
                for rule in group.data["IpPermissions"]
                for port in (22, self.gateway.port)
                if rule["IpProtocol"] == "-1" or rule.get("FromPort", 0) <= port <= rule.get("ToPort", 0)
                for cidr in rule.get("IpRanges", [])
            )
            return self._sshd.get(instance.id) if allowed else None
