"""SSH to instances, by the route that the `ssh` setting names."""

import asyncio
import shlex
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bakery import aws, process, times
from bakery.errors import BadInput, BakeryError
from bakery.files import Json

if TYPE_CHECKING:
    from asyncssh import SSHClientConnection

# Loading asyncssh draws warnings about DSA, which nothing here uses.
warnings.filterwarnings("ignore", module=r"asyncssh\.")

# Cheaper than `cloud-init status --wait`. /run is new at every boot, so the file cannot be an old one.
AWAIT_FIRST_BOOT = "until [ -e /run/cloud-init/result.json ]; do sleep 0.1; done"


@dataclass(frozen=True)
class Host:
    address: str
    port: int
    user: str
    key: Path | None
    proxy: tuple[str, ...] = ()

    def command(self) -> list[str]:
        """The ssh command for a person to run."""
        options = ["-o", f"ProxyCommand={shlex.join(self.proxy)}"] if self.proxy else []
        options += ["-i", str(self.key)] if self.key else []
        options += ["-p", str(self.port)] if self.port != 22 else []
        return ["ssh", *options, f"{self.user}@{self.address}"]


def route(cloud: aws.Cloud) -> str:
    """The local cloud has no Session Manager, and Packer would look for it on AWS."""
    return "public" if cloud.is_local and cloud.settings.ssh == "session_manager" else cloud.settings.ssh


def require_route(cloud: aws.Cloud) -> None:
    if route(cloud) != "session_manager":
        return
    if not cloud.settings.instance_profile:
        remedy = "Set `instance_profile` to one whose role has AmazonSSMManagedInstanceCore."
        raise BadInput("Session Manager reaches only instances with an instance profile.", remedy)
    if not process.find("session-manager-plugin"):
        raise BakeryError("session-manager-plugin is not installed.", "Install AWS's Session Manager plugin.")


def proxy_command(region: str, profile: str | None, instance: str) -> tuple[str, ...]:
    return tuple(process.python("bakery.cluster.session_proxy", instance, region, *filter(None, [profile])))


def host_of(cloud: aws.Cloud, raw: Json, user: str, key: Path) -> Host:
    if route(cloud) == "session_manager":
        proxy = proxy_command(cloud.region, cloud.settings.profile, raw["InstanceId"])
        return Host(raw["InstanceId"], 22, user, key, proxy)
    if route(cloud) == "private":
        return Host(raw["PrivateIpAddress"], 22, user, key)
    if "PublicIpAddress" not in raw:
        remedy = 'Set ssh = "private" or "session_manager" in bakery.toml.'
        raise BakeryError(f"{raw['InstanceId']} has no public address.", remedy)
    return Host(raw["PublicIpAddress"], cloud.ssh_port, user, key)


async def connect(host: Host, patience: float = 0) -> "SSHClientConnection":
    """Keep trying for `patience` seconds: a booting instance refuses first the connection and then the key."""
    import asyncssh

    started = time.monotonic()
    while True:
        try:
            return await asyncssh.connect(
                host.address,
                host.port,
                username=host.user,
                client_keys=[host.key] if host.key else (),
                known_hosts=None,
                config=None,
                proxy_command=list(host.proxy) or None,
                connect_timeout=30,
                keepalive_interval=5,
                keepalive_count_max=6,
                **({"agent_path": None} if host.key else {}),
            )
        except (OSError, asyncssh.Error) as error:
            waited = time.monotonic() - started
            if waited >= patience:
                after = f" for {times.human(waited)}" if patience else ""
                raise BakeryError(
                    f"Cannot log in to {host.user}@{host.address}{after}: {error or 'no answer'}.",
                    "Check that the image starts sshd and cloud-init, and the `ssh` and `ssh_cidrs` settings.",
                ) from error
            await asyncio.sleep(min(5, 0.1 + waited / 10))
