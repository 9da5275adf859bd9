"""SSH to instances, by the route that the `ssh` setting names."""

import asyncio
import re
import shlex
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bakery import aws
from bakery.aws import network
from bakery.aws.timing import ON_AWS
from bakery.core import files, process, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection, SSHKey

# Loading asyncssh draws warnings about DSA, which nothing here uses.
warnings.filterwarnings("ignore", module=r"asyncssh\.")

# Cheaper than `cloud-init status --wait`. /run is new at every boot, so the file cannot be an old one.
AWAIT_FIRST_BOOT = "until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done"
_KEEPALIVE_SECONDS = 4
_USUAL_PORT = 22


@dataclass(frozen=True)
class Host:
    """All that it takes to log in to one machine."""

    address: str
    port: int
    user: str
    key: Path | None  # None means the user's agent and usual keys
    proxy: tuple[str, ...] = ()
    # With these, the host's key is recorded at first contact and checked from then on. By alias, since
    # an address changes when an instance stops, and is soon someone else's.
    known_hosts: Path | None = None
    alias: str = ""
    silence: int = ON_AWS.longest_silence  # seconds without an answer after which the connection counts as lost

    def options(self) -> dict[str, str]:
        """The host's settings, as ssh_config spells them."""
        options = {}
        if self.port != _USUAL_PORT:
            options["Port"] = str(self.port)
        if self.key:
            options["IdentityFile"] = _config_path(self.key)
            options["IdentitiesOnly"] = "yes"
        if self.proxy:
            options["ProxyCommand"] = shlex.join(self.proxy)
        if self.known_hosts:
            options |= {
                "UserKnownHostsFile": _config_path(self.known_hosts),
                "HostKeyAlias": self.alias,
                "StrictHostKeyChecking": "accept-new",
                "UpdateHostKeys": "no",
                "CheckHostIP": "no",
                "HashKnownHosts": "no",
                "ServerAliveInterval": "10",
                "ConnectTimeout": "30",
            }
        return options

    def flags(self) -> list[str]:
        """The host's settings, as arguments of `ssh`."""
        flags = []
        for name, value in self.options().items():
            flags += ["-o", f"{name}={value}"]
        return flags

    def command(self) -> list[str]:
        """The `ssh` command that logs in."""
        return ["ssh", *self.flags(), f"{self.user}@{self.address}"]

    def known_key(self) -> str | None:
        """The host key that was recorded at first contact, if there was one."""
        if self.known_hosts is None or not self.known_hosts.exists():
            return None
        for line in self.known_hosts.read_text(errors="replace").splitlines():
            alias, _, key = line.partition(" ")
            if alias == self.alias:
                return key
        return None

    def forget_key(self) -> None:
        """Drop the recorded host key, since the host has a new disk. The next login records the new one."""
        if self.known_hosts is None or not self.known_hosts.exists():
            return
        lines = self.known_hosts.read_text(errors="replace").splitlines(keepends=True)
        files.write_atomic(self.known_hosts, "".join(line for line in lines if line.partition(" ")[0] != self.alias))


def _config_path(path: Path) -> str:
    """A path as ssh_config takes it, where a space ends a value and % starts a token."""
    text = str(path)
    if not re.search(r'[\s"%]', text):
        return text
    escaped = text.replace("%", "%%").replace('"', '\\"')
    return f'"{escaped}"'


def require_route(cloud: aws.Cloud, instance_profile: str | None = None) -> None:
    """Raise if the route is Session Manager, and what that needs is missing."""
    if network.route(cloud) != "session_manager":
        return
    if not (instance_profile or cloud.settings.instance_profile):
        remedy = "Set `instance_profile` to one whose role has AmazonSSMManagedInstanceCore."
        raise BadInput("Session Manager reaches only instances with an instance profile.", remedy)
    if not process.find("session-manager-plugin"):
        raise BakeryError("session-manager-plugin is not installed.", "Install AWS's Session Manager plugin.")


def proxy_command(region: str, profile: str | None, instance: str) -> tuple[str, ...]:
    """The ProxyCommand that reaches an instance over Session Manager."""
    arguments = [instance, region]
    if profile:
        arguments.append(profile)
    return tuple(process.python("bakery.remote.session_proxy", *arguments))


def instance_host(cloud: aws.Cloud, raw: Json, user: str, key: Path, known_hosts: Path | None = None) -> Host:
    """How to log in to an instance, from its entry in DescribeInstances."""
    instance_id = raw["InstanceId"]
    route = network.route(cloud)
    port = _USUAL_PORT
    proxy: tuple[str, ...] = ()
    if route == "session_manager":
        address = instance_id
        proxy = proxy_command(cloud.region, cloud.settings.profile, instance_id)
    elif route == "private":
        address = raw["PrivateIpAddress"]
    elif "PublicIpAddress" in raw:
        address = raw["PublicIpAddress"]
        port = cloud.ssh_port
    else:
        remedy = 'Set ssh = "private" or "session_manager" in bakery.toml.'
        raise BakeryError(f"{instance_id} has no public address.", remedy)
    return Host(address, port, user, key, proxy, known_hosts, alias=instance_id, silence=cloud.timing.longest_silence)


async def connect(host: Host, patience: float = 0) -> "SSHClientConnection":
    """Log in, trying for `patience` seconds: a booting instance refuses first the connection and then the key."""
    import asyncssh

    started = time.monotonic()
    while True:
        try:
            return await _connect_once(host)
        except asyncssh.HostKeyNotVerifiable as error:
            cause = f"The host key of {host.alias} has changed since first contact; {host.known_hosts} has the old one."
            raise BakeryError(cause, "If you changed it, remove that line.") from error
        except asyncssh.KeyImportError as error:
            raise BadInput(f"Cannot read the key {host.key}: {error}.", "Add it to your SSH agent instead.") from error
        except (OSError, asyncssh.Error) as error:
            waited = time.monotonic() - started
            if waited >= patience:
                how_long = f" for {times.human(waited)}" if patience else ""
                raise BakeryError(
                    f"Cannot log in to {host.user}@{host.address}{how_long}: {str(error) or 'no answer'}.",
                    "Check that the image starts sshd and cloud-init, and the `ssh` and `ssh_cidrs` settings.",
                ) from error
            await asyncio.sleep(min(5, 0.1 + waited / 10))


def _known_key(host: Host) -> "SSHKey | None":
    import asyncssh

    text = host.known_key()
    if text is None:
        return None
    try:
        return asyncssh.import_public_key(text.encode())
    except asyncssh.KeyImportError as error:
        cause = f"{host.known_hosts} is damaged: the line of {host.alias} holds no host key."
        raise BakeryError(cause, "Remove that line, and the next login records the key again.") from error


async def _connect_once(host: Host) -> "SSHClientConnection":
    import asyncssh

    known = _known_key(host)
    # To asyncssh, () means its default, such as the user's agent, and None means none at all.
    connection = await asyncssh.connect(
        host.address,
        host.port,
        username=host.user,
        client_keys=[host.key] if host.key else (),
        agent_path=None if host.key else (),
        known_hosts=([known], [], []) if known else None,
        config=None,
        proxy_command=list(host.proxy) if host.proxy else None,
        connect_timeout=20,
        keepalive_interval=_KEEPALIVE_SECONDS,
        keepalive_count_max=host.silence // _KEEPALIVE_SECONDS,
    )
    seen = connection.get_server_host_key()
    if host.known_hosts and seen and not known:
        host.known_hosts.parent.mkdir(parents=True, exist_ok=True)
        with host.known_hosts.open("a") as file:
            file.write(f"{host.alias} {seen.export_public_key().decode()}")
    return connection


class Connector:
    """One connection to a host, made at first use and again whenever it was lost."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._connection: SSHClientConnection | None = None
        self._attempt: asyncio.Task[SSHClientConnection] | None = None

    async def connection(self, patience: float = 0) -> "SSHClientConnection":
        """The open connection. Callers that ask at the same time share one attempt to make it."""
        if self._connection and not self._connection.is_closed():
            return self._connection
        if self._attempt is None:
            self._attempt = asyncio.ensure_future(self._connect(patience))
        return await asyncio.shield(self._attempt)

    async def _connect(self, patience: float) -> "SSHClientConnection":
        try:
            self._connection = await connect(self._host, patience)
            return self._connection
        finally:
            self._attempt = None

    def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
        if self._connection:
            self._connection.close()

    async def wait_closed(self) -> None:
        if self._connection:
            await self._connection.wait_closed()
