"""The Podman commands behind instances."""

import ipaddress
import json
import os
import resource
import ssl
import subprocess
from functools import cached_property
from pathlib import Path

from bakery.core import process
from bakery.local import host

# Where an instance sees the files that the host lends it.
LENT = "/run/local-cloud"
_CA_VARIABLES = (
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "MAMBA_SSL_VERIFY",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
# Under `podman unshare` this process is root in name only.
ROOTLESS = "_CONTAINERS_USERNS_CONFIGURED" in os.environ or not host.is_root()


def ca_bundle() -> Path | None:
    """The file of certificates that this machine trusts."""
    candidates = [
        os.environ.get("REQUESTS_CA_BUNDLE"),
        ssl.get_default_verify_paths().cafile,
        "/etc/ssl/certs/ca-certificates.crt",
    ]
    for candidate in candidates:
        if candidate and Path(candidate).is_file():
            return Path(candidate)
    return None


def lent_variables() -> dict[str, str]:
    """What an instance needs on a network that has a proxy or re-signs TLS."""
    variables = {name: os.environ[name] for name in _PROXY_VARIABLES if name in os.environ}
    if ca_bundle():
        variables |= dict.fromkeys(_CA_VARIABLES, f"{LENT}/ca.crt")
    return variables


def _limits() -> list[str]:
    """Options for limits that this machine allows. Podman's defaults fail where the hard limits are lower."""
    options = []
    for name, kind, most in (("nofile", resource.RLIMIT_NOFILE, 65536), ("nproc", resource.RLIMIT_NPROC, 16384)):
        hard = resource.getrlimit(kind)[1]
        value = most if hard == resource.RLIM_INFINITY else min(hard, most)
        options.append(f"--ulimit={name}={value}:{value}")
    return options


class Podman:
    """The containers and the network of one cloud."""

    def __init__(self, cloud_id: str) -> None:
        self.name = f"bakery-{cloud_id}"

    def _run(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        # crun refuses hybrid cgroups.
        runtime = [] if host.unified_cgroups() else ["--runtime=runc"]
        return process.run(["podman", *runtime, *arguments], check=check)

    def _container(self, instance_id: str) -> str:
        return f"{self.name}-{instance_id}"

    @cached_property
    def subnet(self) -> ipaddress.IPv4Network:
        """This cloud's own bridge network, which is made on first use."""
        if self._run("network", "exists", self.name, check=False).returncode:
            self._run("network", "create", "--disable-dns", self.name)
        described = json.loads(self._run("network", "inspect", self.name).stdout)
        return ipaddress.IPv4Network(described[0]["subnets"][0]["subnet"])

    def remove_network(self) -> None:
        self._run("network", "rm", self.name, check=False)

    def export(self, image: str, target: Path) -> None:
        """Pull a container image, and copy its files to `target`."""
        self._run("pull", "--quiet", image)
        try:
            process.run(["cp", "-a", self._run("image", "mount", image).stdout.strip(), target])
        finally:
            self._run("image", "unmount", image, check=False)

    def run_once(self, root: Path, scripts: Path, argv: list[str]) -> None:
        """Run a script in a root file system and keep its changes."""
        options = [f"--env={name}={value}" for name, value in lent_variables().items()]
        if bundle := ca_bundle():
            options.append(f"--volume={bundle}:{LENT}/ca.crt:ro")
        options += [f"--volume={scripts}:/run/scripts:ro", "--workdir=/run/scripts", "--tmpfs=/run"]
        options += ["--rm", "--network=host", "--security-opt=label=disable", *_limits()]
        self._run("run", *options, "--rootfs", root, *argv)

    def start(self, instance_id: str, root: Path, lent: Path, address: str, hostname: str, base: str) -> None:
        """Boot systemd, unprivileged. The added capabilities reach only the container's own namespaces."""
        options = [
            f"--name={self._container(instance_id)}",
            f"--network={self.name}",
            f"--ip={address}",
            # Fixed by the address, or the neighbours' ARP caches would hide a new instance that reuses one.
            f"--mac-address=02:42:{ipaddress.ip_address(address).packed.hex(':')}",
            f"--hostname={hostname}",
            f"--volume={lent}:{LENT}:ro",
            f"--volume={lent}/seed:/var/lib/cloud/seed/nocloud:ro",
            "--cap-add=NET_ADMIN,NET_RAW,SYS_BOOT,AUDIT_WRITE",
            "--security-opt=label=disable",
            "--systemd=always",
            "--shm-size=1g",
            "--http-proxy=false",
            "--log-driver=none",
            *_limits(),
        ]
        if base == "os-amzn2" and host.unified_cgroups():  # its systemd predates cgroups v2
            options.append("--annotation=run.oci.systemd.force_cgroup_v1=/sys/fs/cgroup")
        if ROOTLESS:  # its bridge is out of the host's reach
            options.append("--publish=127.0.0.1::22")
        self._run("run", "--detach", "--replace", *options, "--rootfs", root, "/bin/sh", f"{LENT}/boot")

    def ssh_address(self, instance_id: str, address: str) -> tuple[str, int]:
        """Where the host reaches the sshd of the instance with this private address."""
        if not ROOTLESS:
            return address, 22
        published = self._run("port", self._container(instance_id), "22").stdout
        return "127.0.0.1", int(published.rpartition(":")[2])

    def pid(self, instance_id: str) -> int:
        """The id of the instance's first process, or 0 if it does not run."""
        found = self._run("inspect", "--format={{.State.Pid}}", self._container(instance_id), check=False)
        return 0 if found.returncode else int(found.stdout)

    def exit_code(self, instance_id: str) -> int | None:
        """The exit code of the instance's first process, or None if the container is gone."""
        found = self._run("wait", self._container(instance_id), check=False)
        return None if found.returncode else int(found.stdout)

    def remove(self, instance_id: str, grace: int) -> None:
        """End the container, after `grace` seconds in which systemd may shut down."""
        self._run("rm", "--force", "--ignore", f"--time={grace}", self._container(instance_id))
