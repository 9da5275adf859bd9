"""The boot test's scan for keys, on a folder that is laid out as an image. Every secret here is made up."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from importlib import metadata

import pytest

from bakery.core import assets

SCAN = assets.ROLES / "cleanup/checks/secrets_scan.py"
KEY = "-----BEGIN " + "PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END PRIVATE KEY-----\n"
LONG_AGO = 1_600_000_000


class Image:
    def __init__(self, root):
        self.root = root

    def write(self, name, content, when=None):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if when:
            os.utime(path, (when, when))

    def scan(self):
        """What the scan says, which is nothing if it passes."""
        done = subprocess.run([sys.executable, "-B", SCAN, self.root], capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        assert (done.returncode == 0) == (done.stderr == "")
        return done.stderr


@pytest.fixture
def image(tmp_path):
    return Image(tmp_path)


def from_dpkg(image):
    image.write("/usr/share/app/test.key", KEY, LONG_AGO)
    image.write("/var/lib/dpkg/info/app.list", "/usr/share/app/test.key\n", LONG_AGO)
    digest = hashlib.md5(KEY.encode()).hexdigest()
    image.write("/var/lib/dpkg/info/app.md5sums", f"{digest}  usr/share/app/test.key\n", LONG_AGO)
    return "/usr/share/app/test.key"


def from_dpkg_as_configuration(image):
    image.write("/etc/app/test.key", KEY, LONG_AGO)
    digest = hashlib.md5(KEY.encode()).hexdigest()
    image.write("/var/lib/dpkg/status", f"Package: app\nConffiles:\n /etc/app/test.key {digest}\n")
    return "/etc/app/test.key"


def from_conda(image):
    image.write("/opt/conda/envs/e/lib/test.key", KEY, LONG_AGO)
    paths = [{"_path": "lib/test.key", "sha256": hashlib.sha256(KEY.encode()).hexdigest()}]
    record = {"files": ["lib/test.key"], "paths_data": {"paths": paths}}
    image.write("/opt/conda/envs/e/conda-meta/app-1-0.json", json.dumps(record), LONG_AGO)
    return "/opt/conda/envs/e/lib/test.key"


def from_pip(image):
    image.write("/srv/venv/site-packages/app/test.key", KEY, LONG_AGO)
    digest = base64.urlsafe_b64encode(hashlib.sha256(KEY.encode()).digest()).decode().rstrip("=")
    record = f"app/test.key,sha256={digest},{len(KEY)}\napp-1.dist-info/RECORD,,\n"
    image.write("/srv/venv/site-packages/app-1.dist-info/RECORD", record, LONG_AGO)
    return "/srv/venv/site-packages/app/test.key"


PACKAGES = [from_dpkg, from_dpkg_as_configuration, from_conda, from_pip]


def test_a_key_is_found_wherever_no_package_owns_it(image):
    paths = [
        "/key",
        "/var/lib/myapp/key",
        "/usr/share/myapp/key",
        "/opt/myapp/include/key",
        "/usr/lib/python3/dist-packages/key",
        "/usr/local/cuda-13.0/key",
        "/opt/conda/lib/key",
        "/boot/key",
        "/var/log/key",
        "/data/a b/é",
    ]
    for path in paths:
        image.write(path, KEY)
    assert image.scan().splitlines()[:-1] == [f"{path} holds a private key" for path in sorted(paths)]


@pytest.mark.parametrize("install", PACKAGES)
def test_a_packages_own_test_key_is_no_finding(image, install):
    install(image)
    assert image.scan() == ""


@pytest.mark.parametrize("install", PACKAGES)
def test_nor_is_it_one_after_its_time_has_changed(image, install):
    image.write(install(image), KEY)
    assert image.scan() == ""


@pytest.mark.parametrize("install", PACKAGES)
def test_another_key_in_place_of_a_packages_file_is_found(image, install):
    path = install(image)
    image.write(path, KEY.replace("QUJD", "WFla"))
    assert f"{path} holds a private key" in image.scan()


@pytest.mark.parametrize("install", PACKAGES)
def test_a_key_beside_a_packages_files_is_found(image, install):
    path = install(image) + ".mine"
    image.write(path, KEY, LONG_AGO)
    assert f"{path} holds a private key" in image.scan()


def test_the_keys_of_a_real_wheel_pass_only_while_its_list_is_there(image):
    moto = metadata.distribution("moto")
    shutil.copytree(moto.locate_file("moto/moto_proxy"), image.root / "lib/moto/moto_proxy")
    assert "holds a private key" in image.scan()
    image.write("/lib/moto-1.dist-info/RECORD", moto.read_text("RECORD"), LONG_AGO)
    assert image.scan() == ""


def test_a_damaged_list_owns_nothing(image):
    path = from_conda(image)
    image.write("/opt/conda/envs/e/conda-meta/app-1-0.json", "[")
    assert f"{path} holds" in image.scan()


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/etc/pip.conf", "[global]\nindex-url = https://ci:Zq7wXk29@pypi.example/simple"),
        ("/etc/pip.conf", "[global]\nindex-url = https://me@example.org:Zq7wXk29@pypi.example/simple"),
        ("/etc/pip.conf", "[global]\nindex-url = https://Zq7wXk29Zq7wXk29Zq7wXk29@pypi.example/simple"),
        ("/etc/pip.conf", "[global]\nindex-url = https://user:password@pypi.example/simple"),
        ("/etc/apt/apt.conf.d/proxy", 'Acquire::http::Proxy "http://ci:Zq7wXk29@proxy.example:3128";'),
        ("/etc/apt/auth.conf.d/own.conf", "machine apt.example login ci password Zq7wXk29"),
        ("/etc/yum.repos.d/own.repo", "[own]\nusername=ci\npassword=Zq7wXk29"),
        ("/opt/conda/.condarc", "channels:\n  - https://conda.example/t/ab-Zq7wXk29Zq7wXk29/team"),
        ("/srv/app/.git/config", "url = https://ci:Zq7wXk29@git.example/app.git"),
        ("/etc/npmrc", "//npm.example/:_authToken=Zq7wXk29"),
        ("/root/.pgpass", "db:5432:*:ci:Zq7wXk29"),
        ("/etc/profile.d/app.sh", "export APP_TOKEN='Zq7wXk29'"),
        *[
            (path, "export HF_TOKEN=Zq7wXk29")
            for path in ("/etc/profile", "/etc/bash.bashrc", "/etc/bashrc", "/root/.zprofile", "/root/.zshenv")
        ],
        ("/etc/pip.conf", "[global]\nindex-url = https://ci:$Zq7wXk29@pypi.example/simple"),
        ("/etc/pip.conf", "[global]\nindex-url = https://ci:Zq7wXk29/a@pypi.example/simple"),
        ("/root/.kube/config", "client-key-data: " + base64.b64encode(KEY.encode()).decode()),
        ("/srv/app/.git/config", "url = https://glpat-" + "Zq7wXk29" * 3 + "@git.example/app.git"),
        ("/srv/app/.env.production", "DB_PASSWORD=Zq7wXk29"),
        ("/etc/systemd/system/app.service", "[Service]\nEnvironment=API_TOKEN=Zq7wXk29"),
        ("/etc/systemd/system/app.service.d/own.conf", '[Service]\nEnvironment=A=b "API_TOKEN=Zq7wXk29"'),
        ("/opt/app/install.sh", "pip install -i https://ci:Zq7wXk29@pypi.example/simple app"),
        ("/var/lib/app/account.json", json.dumps({"private_key": KEY})),
        ("/var/lib/app/large.pem", "# padding\n" * 20_000 + KEY),
        ("/var/lib/app/windows.pem", KEY.replace("\n", "\r\n")),
        ("/var/lib/app/notes", "hf_" + "Zq7wXk29" * 4 + "ab"),
    ],
    ids=lambda value: value[-40:],
)
def test_each_kind_of_secret_is_found_and_not_shown(image, path, content):
    image.write(path, content)
    said = image.scan()
    assert said.startswith(f"{path} holds ")
    assert "Zq7wXk29" not in said
    assert "QUJD" not in said


def test_a_key_in_a_tar_file_is_found(image):
    with tarfile.open(image.root / "backup.tar", "w") as archive:
        for name, content in (("zeros", bytes(100_000)), ("key", KEY.encode())):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert "/backup.tar holds a private key" in image.scan()


def test_what_only_resembles_a_secret_passes(image):
    image.write("/etc/pip.conf", "# https://user:password@host\nindex-url = https://ci:${TOKEN}@pypi.example:8443/")
    image.write("/etc/npmrc", "//npm.example/:_authToken=${NPM_TOKEN}")
    image.write("/etc/profile.d/app.sh", 'export APP_TOKEN="$(cat ~/token)"\nexport APP_SECRET=/run/secrets/app')
    image.write("/etc/yum.repos.d/own.repo", "password=\n#password=example\nbaseurl=https://a.example:443/b@c")
    image.write("/opt/app/README", "Use scheme://user:pass@host or ssh://git@host:22/repo.")
    image.write("/opt/app/reader", b"\x7fELF\0-----BEGIN " + b"PRIVATE KEY-----\0")
    # shared-mime-info makes this table on the image, so no package owns it.
    rule = b">0=\0%-----BEGIN " + b"PGP PRIVATE KEY BLOCK-----\n"
    image.write("/usr/share/mime/magic", rule + b">0=\0\2\x95\1\n" + rule + b"[50:application/pgp-signature]\n")
    image.write("/etc/ssh/ssh_host_ed25519_key", KEY)
    (image.root / "circle").symlink_to(image.root)
    os.mkfifo(image.root / "pipe")
    assert image.scan() == ""


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/etc/app.conf", "image = docker://nginx:latest@sha256:" + "ab" * 32),
        ("/etc/app.conf", "image = docker://registry.example:5000/nginx:1@sha256:" + "ab" * 32),
        ("/etc/app.conf", "url = https://npm.example:$port/@team/app"),
        ("/etc/app.conf", "broker = amqp://guest:guest@localhost"),
        ("/etc/pip.conf", "index-url = https://ci:$PIP_TOKEN@pypi.example/simple"),
        ("/opt/app/README", "postgres://postgres:postgres@localhost or https://me:s3same@host"),
        ("/opt/app/usage.txt", "amqp://guest:guest@broker or https://user:PASSWORD_HERE@host"),
        ("/opt/app/.env.example", "API_TOKEN=put-it-right-here"),
        ("/etc/systemd/system/app.service", "Environment=API_TOKEN=%d/token\nEnvironment=API_TOKEN_FILE=/etc/token"),
    ],
)
def test_an_example_or_a_digest_is_no_secret(image, path, content):
    image.write(path, content)
    assert image.scan() == ""


def test_real_source_code_that_no_package_owns_passes(image):
    source = metadata.distribution("pydantic").locate_file("pydantic/networks.py")
    image.write("/srv/clone/networks.py", source.read_bytes())
    assert image.scan() == ""


def test_the_owner_can_allow_a_folder_and_the_failure_says_how(image):
    image.write("/opt/app/testdata/a.key", KEY)
    image.write("/opt/app/testdata.key", KEY)
    image.write("/etc/bakery/allowed-secrets.d/app", "# for the tests\r\n/opt/app/testdata/\r\n")
    finding, remedy = image.scan().splitlines()
    assert finding == "/opt/app/testdata.key holds a private key"
    assert "/etc/bakery/allowed-secrets.d" in remedy
