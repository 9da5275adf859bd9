"""Fails if the places where people put files hold a private key or a token. Names files, never contents."""

from __future__ import annotations

import os
import re
import stat
import sys
from typing import Iterator

PLACES = ("/etc", "/home", "/opt", "/root", "/srv", "/tmp", "/usr/local", "/var/lib/dkms", "/var/tmp")
# Packages ship keys for their tests, and reading them all from a cold EBS volume takes minutes.
PACKAGED = re.compile(
    r"/(site-packages|dist-packages|node_modules|bakery-checks\.\w+|include|share/(doc|man|terminfo))$"
    r"|^/opt/(conda(/envs/[^/]+)?|bakery/[^/]+)/(bin|conda-meta|lib|libexec|pkgs|share|targets)$"
    r"|^/usr/local/cuda-[^/]+$"
)
SYSTEM_FOLDERS = re.compile(r"bin|boot|dev|lib|lib32|lib64|libx32|proc|run|sbin|snap|sys|usr|var")
THIS_BOOTS = re.compile(r"/etc/ssh/ssh_host_\w+_key|/etc/ssl/private/ssl-cert-snakeoil\.key")
LARGEST = 1 << 16
CONTENTS = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----\s",
    "an AWS secret": rb"(?i)aws_secret_access_key\W{1,5}[A-Za-z0-9/+]{40}",
    "a token": rb"\b(?:hf_[A-Za-z0-9]{34}|gh[pousr]_[A-Za-z0-9]{36})\b|WANDB_API_KEY\W{1,5}\w{40}",
}
BY_NAME = {
    "/.aws/credentials": rb"aws_secret_access_key",
    "/.netrc": rb"password\s+\S",
    "/.git-credentials": rb"://",
    "/.docker/config.json": rb'"auth"\s*:\s*"[^"]',
    "/.pypirc": rb"password\s*[=:]",
    "/.npmrc": rb"_authToken",
    "/huggingface/token": rb"\S",
}


def files() -> Iterator[str]:
    """The files in the usual places, at the top, and in folders that no system has, such as /data."""
    for place in PLACES:
        for folder, folders, names in os.walk(place):
            folders[:] = [name for name in folders if not PACKAGED.search(os.path.join(folder, name))]
            yield from (os.path.join(folder, name) for name in names)
    for entry in os.scandir("/"):
        if SYSTEM_FOLDERS.fullmatch(entry.name) or entry.path in PLACES or os.path.ismount(entry.path):
            continue
        yield entry.path
        for folder, _, names in os.walk(entry.path):
            yield from (os.path.join(folder, name) for name in names)


def secret_in(path: str) -> str | None:
    """The kind of secret that a file holds, if any."""
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST or THIS_BOOTS.fullmatch(path):
            return None
        with open(path, "rb") as file:
            content = file.read()
    except FileNotFoundError:  # of a check that runs beside this one
        return None
    if any(path.endswith(name) and re.search(pattern, content) for name, pattern in BY_NAME.items()):
        return "credentials"
    for kind, pattern in CONTENTS.items():
        if re.search(pattern, content):
            return kind
    return None


def main() -> None:
    found = []
    for path in files():
        kind = secret_in(path)
        if kind:
            found.append(f"{path} holds {kind}")
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
