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
    named = [os.environ.get("REQUESTS_CA_BUNDLE"), ssl.get_default_verify_paths().cafile]
    paths = map(Path, filter(None, [*named, "/etc/ssl/certs/ca-certificates.crt"]))
    return next((path for path in paths if path.is_file()), None)


def lent_variables() -> dict[str, str]:
    """What an instance needs on a network that has a proxy or re-signs TLS."""
    proxies = {name: os.environ[name] for name in _PROXY_VARIABLES if name in os.environ}
    return proxies | (dict.fromkeys(_CA_VARIABLES, f"{LENT}/ca.crt") if ca_bundle() else {})


def _limits() -> list[str]:
    """Podman's defaults fail where the hard limits are lower."""
    options = []
    for name, kind, most in (("nofile", resource.RLIMIT_NOFILE, 65536), ("nproc", resource.RLIMIT_NPROC, 16384)):
        hard = resource.getrlimit(kind)[1]
        value = most if hard == resource.RLIM_INFINITY else min(hard, most)
        options.append(f"--ulimit={name}={value}:{value}")
    return options


class Podman:
    def __init__(self, cloud_id: str) -> None:
        self.name = f"bakery-{cloud_id}"

    def __call__(self, *arguments: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        # crun refuses hybrid cgroups.
        runtime = [] if host.unified_cgroups() else ["--runtime=runc"]
        return process.run(["podman", *runtime, *arguments], check=check)

    @cached_property
    def subnet(self) -> ipaddress.IPv4Network:
        """This cloud's own bridge network, which is made on first use."""
        if self("network", "exists", self.name, check=False).returncode:
            self("network", "create", "--disable-dns", self.name)
        described = json.loads(self("network", "inspect", self.name).stdout)
        return ipaddress.IPv4Network(described[0]["subnets"][0]["subnet"])

    def remove_network(self) -> None:
        self("network", "rm", self.name, check=False)

    def export(self, image: str, target: Path) -> None:
        self("pull", "--quiet", image)
        try:
            process.run(["cp", "-a", self("image", "mount", image).stdout.strip(), target])
        finally:
            self("image", "unmount", image, check=False)

    def run_once(self, root: Path, scripts: Path, argv: list[str]) -> None:
        """Run a script in a root file system and keep its changes."""
        options = [f"--env={name}={value}" for name, value in lent_variables().items()]
        if bundle := ca_bundle():
            options.append(f"--volume={bundle}:{LENT}/ca.crt:ro")
        options += [f"--volume={scripts}:/run/scripts:ro", "--workdir=/run/scripts", "--tmpfs=/run"]
        options += ["--rm", "--network=host", "--security-opt=label=disable", *_limits()]
        self("run", *options, "--rootfs", root, *argv)

    def start(self, instance_id: str, root: Path, lent: Path, address: str, hostname: str, base: str) -> None:
        """Boot systemd, unprivileged. The added capabilities reach only the container's own namespaces."""
        options = [
            f"--name={self.name}-{instance_id}",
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
        self("run", "--detach", "--replace", *options, "--rootfs", root, "/bin/sh", f"{LENT}/boot")

    def ssh_address(self, instance_id: str, address: str) -> tuple[str, int]:
        if not ROOTLESS:
            return address, 22
        return "127.0.0.1", int(self("port", f"{self.name}-{instance_id}", "22").stdout.rpartition(":")[2])

    def pid(self, instance_id: str) -> int:
        """Of the instance's first process; 0 if it does not run."""
        found = self("inspect", "--format={{.State.Pid}}", f"{self.name}-{instance_id}", check=False)
        return 0 if found.returncode else int(found.stdout)

    def exit_code(self, instance_id: str) -> int | None:
        found = self("wait", f"{self.name}-{instance_id}", check=False)
        return None if found.returncode else int(found.stdout)

    def remove(self, instance_id: str, grace: int) -> None:
        """End the container, after `grace` seconds in which systemd may shut down."""
        self("rm", "--force", "--ignore", f"--time={grace}", f"{self.name}-{instance_id}")
