"""Small archives of made-up packages, for the real apt. It runs on this machine and on a builder.

The fields of each Release file are those of Debian's and Ubuntu's archives, as `apt-cache policy` shows them.
"""

import hashlib
import subprocess
import tempfile
from email.utils import formatdate
from pathlib import Path

ARCH = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
RELEASES = {
    "trixie": "Origin: Debian\nLabel: Debian\nSuite: stable\nCodename: trixie\nVersion: 13.2",
    "trixie-updates": "Origin: Debian\nLabel: Debian\nSuite: stable-updates\nCodename: trixie-updates",
    "trixie-security": "Origin: Debian\nLabel: Debian-Security\nSuite: stable-security\nCodename: trixie-security",
    "trixie-backports": "Origin: Debian Backports\nCodename: trixie-backports\nNotAutomatic: yes",
    "sid": "Origin: Debian\nLabel: Debian\nSuite: unstable\nCodename: sid",
    "noble": "Origin: Ubuntu\nLabel: Ubuntu\nSuite: noble\nCodename: noble\nVersion: 24.04",
    "noble-updates": "Origin: Ubuntu\nLabel: Ubuntu\nSuite: noble-updates\nCodename: noble\nVersion: 24.04",
    "noble-security": "Origin: Ubuntu\nLabel: Ubuntu\nSuite: noble-security\nCodename: noble\nVersion: 24.04",
}


def control(name, version, *fields):
    lines = [f"Package: {name}", f"Version: {version}", "Architecture: all", "Maintainer: -", "Description: -", *fields]
    return "\n".join(lines) + "\n"


def build(folder, text, files):
    """A .deb of this control text. `files` are its scripts and contents, by their paths."""
    name, version = (line.split()[1] for line in text.splitlines()[:2])
    target = folder / f"{name}_{version}.deb"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(0o755)
        for path, content in {"DEBIAN/control": text, **files}.items():
            Path(top, path).parent.mkdir(parents=True, exist_ok=True)
            Path(top, path).write_text(content)
            Path(top, path).chmod(0o755 if content.startswith("#!") else 0o644)
        subprocess.run(["dpkg-deb", "--build", "-Znone", top, target], check=True, capture_output=True)
    return target


def publish(top, suite, controls, files=None):
    """Write a suite. `files` has those of some packages, by their names."""
    stanzas = []
    for text in controls:
        deb = build(top / "pool", text, (files or {}).get(text.split()[1], {}))
        sha256 = hashlib.sha256(deb.read_bytes()).hexdigest()
        stanzas.append(f"{text}Filename: pool/{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {sha256}\n\n")
    listing = "".join(stanzas).encode()
    place = f"main/binary-{ARCH}/Packages"
    folder = top / "dists" / suite
    (folder / place).parent.mkdir(parents=True, exist_ok=True)
    (folder / place).write_bytes(listing)
    (folder / "Release").write_text(
        f"{RELEASES[suite]}\nDate: {formatdate(usegmt=True)}\nArchitectures: {ARCH}\nComponents: main\n"
        f"SHA256:\n {hashlib.sha256(listing).hexdigest()} {len(listing)} {place}\n"
    )


def as_lines(top, suites):
    return "".join(f"deb [trusted=yes] file:{top} {suite} main\n" for suite in suites)


def as_a_stanza(top, suites):
    return f"Types: deb\nURIs: file:{top}\nSuites: {' '.join(suites)}\nComponents: main\nTrusted: yes\n"
