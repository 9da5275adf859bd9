"""Saves the documents that the released program left, and lays them out again for another user.

Nothing of one machine is saved: folders, addresses and keys become placeholders, which each user fills in anew.
Disks are too big to keep. A stopped node gets a fresh Debian with the few files that its image's roles wrote.
"""

import json
import platform
import re
import secrets
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.released.user import HERE

SAVED = HERE / "data/state.jsonl"
ONLY_ON_X86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the saved images and pins are for x86_64")
DOCUMENTS = (
    "project/bakery.lock",
    "project/hosts.txt",
    "home/state/adopted/*/*",
    "home/state/leases/*/*",
    "home/state/results/*",
    "home/state/local/bases.lock",
    "home/state/local/cloud.json",
    "home/state/local/objects/*",
    "home/state/local/state/*/*.json",
)
DISK_FILES = ("etc/bakery/*", "etc/*/*/*bakery*", "opt/*", "usr/local/bin/*")
# The local cloud lists the other vendors' images again as it starts.
KEPT_ACCOUNTS = {"123456789012": "ours", "136693071363": "Debian's"}
# Of the system's hundreds of packages, those with these initials: Docker, iperf3 and NVIDIA's are among them.
KEPT_INITIALS = ("d", "i", "n")
KEPT_LOG_LINES = 5
# It is reserved for documentation, and serves a cloud whose instances never start.
UNUSED_NETWORK = "192.0.2"


def save(user):
    """Write what `user` has to the data folder, one line for each file."""
    placeholders = _placeholders_of(user)
    lines = []
    for path in _files_to_save(user):
        entry = {"path": str(path.relative_to(user.top)), "mode": f"{path.stat().st_mode & 0o777:o}"}
        text = _shortened(_without_keys(path.read_text()))
        for value, placeholder in placeholders.items():
            text = text.replace(value, placeholder)
        if text.startswith("{"):
            entry["json"] = json.loads(text)
        else:
            entry["text"] = text
        lines.append(json.dumps(entry))
    SAVED.write_text("\n".join(lines) + "\n")


def _files_to_save(user):
    paths = [path for pattern in DOCUMENTS for path in user.top.glob(pattern)]
    layers = {layer for node in _stopped_nodes(user) for layer in node["private"]["layers"][1:]}
    for layer in layers:
        for pattern in DISK_FILES:
            paths += (user.state / "local/layers" / layer).glob(pattern)
    return sorted(path for path in paths if not _is_needless(path))


def _is_needless(path):
    if path.parent.parent.name != "state" or path.parents[2].name != "local":
        return False
    resource = json.loads(path.read_text())
    is_terminated = "ended" in resource["private"]
    return is_terminated or resource["account"] not in KEPT_ACCOUNTS


def _stopped_nodes(user):
    return [node for node in user.resources("instance") if node["data"]["State"]["Name"] == "stopped"]


def _placeholders_of(user):
    cloud = json.loads((user.state / "local/cloud.json").read_text())
    nodes = _stopped_nodes(user)
    network = nodes[0]["data"]["PrivateIpAddress"].rpartition(".")[0]
    placeholders = {
        str(user.top): "@TOP@",
        cloud["id"]: "@CLOUD_ID@",
        cloud["secret"]: "@CLOUD_SECRET@",
        nodes[0]["private"]["public_keys"][0].strip(): "@PUBLIC_LOGIN_KEY@",
        f"{network}.": "@NETWORK@.",
        f"ip-{network.replace('.', '-')}-": "@HOST_NAME@-",
    }
    for number, address in enumerate(user.resources("elastic-ip"), 2):
        placeholders[f'"{address["data"]["PublicIp"]}"'] = f'"@LOOPBACK@.{number}"'
    return placeholders


def _without_keys(text):
    if "PRIVATE KEY" in text:
        return "@PRIVATE_LOGIN_KEY@"
    # A line of known_hosts.
    return re.sub(r"^(\S+) ssh-ed25519 \S+$", r"\1 @PUBLIC_HOST_KEY@", text, flags=re.MULTILINE)


def _shortened(text):
    """A bake's log and a manifest's system packages lose most of their lines."""
    if "amazon-ebs" in text and not text.startswith("{"):
        return "".join(text.splitlines(keepends=True)[-KEPT_LOG_LINES:])
    if text.startswith("{") and "packages" in json.loads(text):
        manifest = json.loads(text)
        system = manifest["packages"]["system"]
        manifest["packages"]["system"] = [package for package in system if package["name"].startswith(KEPT_INITIALS)]
        return json.dumps(manifest)
    return text


@contextmanager
def laid_out(user, bootable=False):
    """Give `user` the saved state, and remove its cloud afterwards. Only a `bootable` one needs Podman."""
    user.copy_project()
    cloud_id = secrets.token_hex(4)
    login_key = _new_key(user.top / "login.key")
    host_key = _new_key(user.top / "host.key")
    network = _create_network(cloud_id) if bootable else UNUSED_NETWORK
    user.placeholders = {
        "@TOP@": str(user.top),
        "@CLOUD_ID@": cloud_id,
        "@CLOUD_SECRET@": secrets.token_hex(32),
        "@NETWORK@": network,
        "@HOST_NAME@": f"ip-{network.replace('.', '-')}",
        "@LOOPBACK@": f"127.{2 + secrets.randbelow(250)}.{2 + secrets.randbelow(250)}",
        "@PRIVATE_LOGIN_KEY@": login_key.read_text(),
        "@PUBLIC_LOGIN_KEY@": _public_half(login_key),
        "@PUBLIC_HOST_KEY@": _public_half(host_key),
    }
    try:
        for line in SAVED.read_text().splitlines():
            _write_entry(user, json.loads(line))
        _provide_disks(user, host_key)
        yield user
    finally:
        remove_cloud(user)


def _write_entry(user, entry):
    text = json.dumps(entry["json"], indent=2) + "\n" if "json" in entry else entry["text"]
    for placeholder, value in user.placeholders.items():
        text = text.replace(placeholder, value)
    _write(user.top / entry["path"], text, int(entry["mode"], 8))


def _write(path, text, mode):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def _provide_disks(user, host_key):
    """Every image gets its layers, and every stopped node the host key that known_hosts has for it."""
    for snapshot in user.resources("snapshot"):
        for layer in snapshot["private"]["layers"][1:]:
            (user.state / "local/layers" / layer).mkdir(parents=True, exist_ok=True)
    for node in _stopped_nodes(user):
        disk = user.state / "local/disks" / node["id"] / "top"
        _write(disk / "etc/ssh/ssh_host_ed25519_key", host_key.read_text(), 0o600)
        _write(disk / "etc/cloud/cloud.cfg.d/keep-host-key.cfg", "ssh_deletekeys: false\n", 0o644)


def _new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return path


def _public_half(key):
    return key.with_name(f"{key.name}.pub").read_text().strip()


def _create_network(cloud_id):
    """A stopped node keeps its address, so the released program leaves its Podman network. Gives the first octets."""
    name = f"bakery-{cloud_id}"
    subprocess.run(["podman", "network", "create", "--disable-dns", name], check=True, capture_output=True)
    [network] = json.loads(subprocess.check_output(["podman", "network", "inspect", name]))
    return network["subnets"][0]["subnet"].rpartition(".")[0]


def remove_cloud(user):
    """Stop and delete the user's local cloud, with the network that a stopped node makes it keep."""
    identity = user.state / "local/cloud.json"
    if not identity.exists():
        return
    network = f"bakery-{json.loads(identity.read_text())['id']}"
    user.bakery("local", "reset", "--yes")
    if shutil.which("podman"):
        subprocess.run(["podman", "network", "rm", network], check=False, capture_output=True)
