"""SSH to instances, by the route that the `ssh` setting names."""

import asyncio
import re
import shlex
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bakery import aws
from bakery.aws import network
from bakery.core import process, times
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# Loading asyncssh draws warnings about DSA, which nothing here uses.
warnings.filterwarnings("ignore", module=r"asyncssh\.")

# Cheaper than `cloud-init status --wait`. /run is new at every boot, so the file cannot be an old one.
AWAIT_FIRST_BOOT = "until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done"
_KEEPALIVE_SECONDS = 4
# Containers are a loopback away, so a lost one can be given up sooner.
_LOCAL_SILENCE = 20


@dataclass(frozen=True)
class Host:
    address: str
    port: int
    user: str
    key: Path | None
    proxy: tuple[str, ...] = ()
    # With these, the host's key is recorded at first contact and checked from then on. By alias, since
    # an address changes when an instance stops, and is soon someone else's.
    known_hosts: Path | None = None
    alias: str = ""
    # Seconds without an answer after which the connection counts as lost. A busy node can stall for a minute.
    silence: int = 120

    def options(self) -> dict[str, str]:
        """As in ssh_config."""

        def path(file: Path) -> str:
            return (
                '"' + str(file).replace("%", "%%").replace('"', '\\"') + '"'
                if re.search(r'[\s"%]', str(file))
                else str(file)
            )

        options = {"Port": str(self.port)} if self.port != 22 else {}
        options |= {"IdentityFile": path(self.key), "IdentitiesOnly": "yes"} if self.key else {}
        options |= {"ProxyCommand": shlex.join(self.proxy)} if self.proxy else {}
        if self.known_hosts:
            options |= {"UserKnownHostsFile": path(self.known_hosts), "HostKeyAlias": self.alias}
            options |= {"StrictHostKeyChecking": "accept-new", "UpdateHostKeys": "no", "CheckHostIP": "no"}
            options |= {"HashKnownHosts": "no", "ServerAliveInterval": "10", "ConnectTimeout": "30"}
        return options

    def flags(self) -> list[str]:
        return [word for name, value in self.options().items() for word in ("-o", f"{name}={value}")]

    def command(self) -> list[str]:
        return ["ssh", *self.flags(), f"{self.user}@{self.address}"]


def known_key(host: Host) -> str | None:
    lines = host.known_hosts.read_text().splitlines() if host.known_hosts and host.known_hosts.exists() else []
    return next((key for alias, _, key in (line.partition(" ") for line in lines) if alias == host.alias), None)


def require_route(cloud: aws.Cloud, instance_profile: str | None = None) -> None:
    if network.route(cloud) != "session_manager":
        return
    if not (instance_profile or cloud.settings.instance_profile):
        remedy = "Set `instance_profile` to one whose role has AmazonSSMManagedInstanceCore."
        raise BadInput("Session Manager reaches only instances with an instance profile.", remedy)
    if not process.find("session-manager-plugin"):
        raise BakeryError("session-manager-plugin is not installed.", "Install AWS's Session Manager plugin.")


def proxy_command(region: str, profile: str | None, instance: str) -> tuple[str, ...]:
    return tuple(process.python("bakery.remote.session_proxy", instance, region, *filter(None, [profile])))


def instance_host(cloud: aws.Cloud, raw: Json, user: str, key: Path, known_hosts: Path | None = None) -> Host:
    host = _by_route(cloud, raw, user, key, known_hosts)
    return replace(host, silence=_LOCAL_SILENCE) if cloud.is_local else host


def _by_route(cloud: aws.Cloud, raw: Json, user: str, key: Path, known_hosts: Path | None) -> Host:
    id = raw["InstanceId"]
    if network.route(cloud) == "session_manager":
        return Host(id, 22, user, key, proxy_command(cloud.region, cloud.settings.profile, id), known_hosts, id)
    if network.route(cloud) == "private":
        return Host(raw["PrivateIpAddress"], 22, user, key, (), known_hosts, id)
    if "PublicIpAddress" not in raw:
        raise BakeryError(f"{id} has no public address.", 'Set ssh = "private" or "session_manager" in bakery.toml.')
    return Host(raw["PublicIpAddress"], cloud.ssh_port, user, key, (), known_hosts, id)


async def _connect_once(host: Host) -> "SSHClientConnection":
    import asyncssh

    known = known_key(host)
    connection = await asyncssh.connect(
        host.address,
        host.port,
        username=host.user,
        client_keys=[host.key] if host.key else (),
        known_hosts=([asyncssh.import_public_key(known)], [], []) if known else None,
        config=None,
        proxy_command=list(host.proxy) or None,
        connect_timeout=20,
        keepalive_interval=_KEEPALIVE_SECONDS,
        keepalive_count_max=host.silence // _KEEPALIVE_SECONDS,
        agent_path=None if host.key else (),  # () is asyncssh's default: the user's agent
    )
    if host.known_hosts and not known and (seen := connection.get_server_host_key()):
        host.known_hosts.parent.mkdir(parents=True, exist_ok=True)
        with host.known_hosts.open("a") as file:
            file.write(f"{host.alias} {seen.export_public_key().decode()}")
    return connection


async def connect(host: Host, patience: float = 0) -> "SSHClientConnection":
    """Keep trying for `patience` seconds: a booting instance refuses first the connection and then the key."""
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
                after = f" for {times.human(waited)}" if patience else ""
                raise BakeryError(
                    f"Cannot log in to {host.user}@{host.address}{after}: {str(error) or 'no answer'}.",
                    "Check that the image starts sshd and cloud-init, and the `ssh` and `ssh_cidrs` settings.",
                ) from error
            await asyncio.sleep(min(5, 0.1 + waited / 10))
