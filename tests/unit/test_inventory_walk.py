"""The builder's search for conda's and Python's packages, on a disk of the test's and with the real dpkg-query."""

import json
import os
import runpy
import zipfile

import pytest

from bakery.core import assets
from bakery.registry.manifest import Packages

LEFT_OUT = runpy.run_path(str(assets.ROLES / "cleanup/files/left_out.py"))
ENVIRONMENTS = runpy.run_path(str(assets.ROLES / "cleanup/files/environments.py"))
SITE = "lib/python3.12/site-packages"
SIX = {"name": "six", "version": "1.16"}


class Disk:
    def __init__(self, folder):
        self.root = folder / "root"
        self.inputs = folder
        self.write("/var/lib/dpkg/status", "")

    def path(self, path):
        """A path on the disk, whose folder exists."""
        found = self.root / path.lstrip("/")
        found.parent.mkdir(parents=True, exist_ok=True)
        return found

    def write(self, path, text):
        self.path(path).write_text(text)

    def install(self, folder, name="six", version="1.16", installer="pip"):
        info = f"{folder}/{name}-{version}.dist-info"
        self.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n\nName: other\n")
        self.write(f"{info}/INSTALLER", f"{installer}\n")

    def conda(self, prefix, name="python", files=(), channel="conda-forge"):
        record = {"name": name, "version": "1.0", "build": "0", "channel": channel, "subdir": "noarch", "files": files}
        self.write(f"{prefix}/conda-meta/{name}-1.0-0.json", json.dumps(record))

    def deb(self, name, *files):
        fields = "Status: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
        self.write("/var/lib/dpkg/status", f"Package: {name}\n{fields}")
        self.write(f"/var/lib/dpkg/info/{name}.list", "".join(f"{file}\n" for file in files))

    def mount(self, *mounts):
        """Each is a device, a folder of it, a place and a type, in the format of proc_pid_mountinfo(5)."""
        rows = [("259:1", "/", "/", "ext4"), *mounts]
        lines = [
            f"9 1 {device} {folder} {place} rw shared:1 - {kind} none rw\n" for device, folder, place, kind in rows
        ]
        self.write("/proc/self/mountinfo", "".join(lines))

    def packages(self):
        LEFT_OUT["main"](str(self.inputs / "left_out.json"), str(self.root))
        ENVIRONMENTS["main"](str(self.inputs), "apt", str(self.root))
        found = json.loads((self.inputs / "environments.json").read_text())
        Packages(system=[], **found).model_dump_json()  # as the record stores it
        return found


@pytest.fixture
def disk(tmp_path, monkeypatch):
    disk = Disk(tmp_path)
    monkeypatch.setenv("DPKG_ADMINDIR", str(disk.root / "var/lib/dpkg"))
    return disk


@pytest.mark.parametrize(
    "venv", ["/opt/s3tool", "/home/ada/.local/share/uv/tools/ruff", "/opt/conda/tools/one", "/srv/a [b]* é "]
)
def test_a_venvs_package_is_listed_under_the_venv(disk, venv):
    disk.conda("/opt/conda")
    disk.write(f"{venv}/pyvenv.cfg", "")
    disk.install(f"{venv}/{SITE}")
    disk.path(f"{venv}/lib64").symlink_to("lib")
    found = disk.packages()
    assert found["python"] == {venv: [SIX]}
    assert found["pip"] == found["unreadable"] == {}


@pytest.mark.parametrize(
    "folder",
    [
        f"/home/ada/.local/{SITE}",
        "/usr/local/lib/python3.13/dist-packages",
        "/srv/app/vendor",
        "/srv/tmp",
        "/opt/miniconda/pkgs/six-1.16-0/site-packages",
        f"/opt/miniconda/pkgs/six-1.16-0/{SITE}",
    ],
)
def test_a_package_that_no_env_imports_is_listed_under_its_folder(disk, folder):
    disk.conda("/opt/miniconda")
    disk.install(folder)
    assert disk.packages()["python"] == {folder: [SIX]}


def test_a_copy_inside_another_package_says_where_it_is(disk):
    disk.conda("/opt/conda")
    disk.install(f"/opt/conda/{SITE}")
    disk.install(f"/opt/conda/{SITE}/setuptools/_vendor", version="1.10")
    found = disk.packages()
    assert found["python"] == {"/opt/conda": [{"name": "six", "version": "1.10", "folder": "setuptools/_vendor"}, SIX]}
    assert found["pip"] == {"/opt/conda": [SIX]}


def test_every_form_of_egg_is_read(disk):
    disk.write("/srv/a.egg-info/PKG-INFO", "\ufeffName: a\r\nVersion: 1\r\n")
    disk.write("/srv/b-2.egg-info", "Name: b\nVersion: 2\n")
    disk.write("/srv/c-3.egg/EGG-INFO/PKG-INFO", "Name: c\nVersion: 3\n")
    with zipfile.ZipFile(disk.path("/srv/d-4.egg"), "w") as archive:
        archive.writestr("EGG-INFO/PKG-INFO", "Name: d\nVersion: 4\n")
    assert [each["name"] + each["version"] for each in disk.packages()["python"]["/srv"]] == ["a1", "b2", "c3", "d4"]


def test_a_conda_env_anywhere_has_its_packages_and_says_which_python_ones_are_condas(disk):
    disk.conda("/home/ada/env", "pyyaml", [f"{SITE}/PyYAML-6.0.dist-info/METADATA"])
    disk.install(f"/home/ada/env/{SITE}", "PyYAML", "6.0", installer="conda")
    disk.install(f"/home/ada/env/{SITE}")
    found = disk.packages()
    assert [package["name"] for package in found["conda"]["/home/ada/env"]] == ["pyyaml"]
    assert found["python"] == {"/home/ada/env": [{"name": "PyYAML", "version": "6.0", "conda_package": "pyyaml"}, SIX]}
    assert found["pip"] == {}


def test_a_version_that_pip_put_over_condas_is_not_condas(disk):
    disk.conda("/opt/conda", "six", [f"{SITE}/six-1.0.dist-info/METADATA"])
    disk.install(f"/opt/conda/{SITE}")
    found = disk.packages()
    assert found["python"] == found["pip"] == {"/opt/conda": [SIX]}


def test_bakerys_envs_keep_their_paths_if_opt_is_a_link_and_an_alias_is_left_out(disk):
    disk.conda("/data/conda/envs/work")
    disk.install(f"/data/conda/envs/work/{SITE}")
    disk.path("/opt").symlink_to("data")
    disk.path("/data/conda/envs/old").symlink_to("work")
    found = disk.packages()
    assert list(found["conda"]) == list(found["pip"]) == list(found["python"]) == ["/opt/conda/envs/work"]


@pytest.mark.parametrize(
    ("channel", "name"),
    [
        ("https://conda.example.com/ours/noarch", "ours"),
        ("https://ada:hunter2@conda.example.com/noarch", "conda.example.com"),
        ("https://conda.example.com/t/hunter2/noarch", "conda.example.com"),
        (None, ""),
    ],
)
def test_a_channel_is_named_without_its_credentials(disk, channel, name):
    disk.conda("/srv/env", channel=channel)
    assert disk.packages()["conda"]["/srv/env"][0]["channel"] == name


def test_a_system_packages_is_marked_also_if_its_list_names_it_through_a_link(disk):
    disk.install("/usr/lib/python3/dist-packages")
    disk.install("/usr/lib/python3/dist-packages", "mine")
    disk.path("/lib").symlink_to("usr/lib")
    disk.deb("python3-six", "/lib/python3/dist-packages", "/lib/python3/dist-packages/six-1.16.dist-info/METADATA")
    mine, six = disk.packages()["python"]["/usr/lib/python3/dist-packages"]
    assert "system_package" not in mine
    assert six["system_package"] == "python3-six"


@pytest.mark.parametrize(
    "folder",
    [
        "/var/tmp/bakery/build",
        "/tmp/a",
        "/run/bakery",
        "/proc/1",
        "/opt/conda/pkgs/six",
        "/root/.cache/uv/archive-v0/a",
        "/home/ada/.cache/pip",
        "/home/ada/.conda/pkgs/six",
        "/home/ada/.ansible/collections",
    ],
)
def test_what_the_bake_removes_is_left_out(disk, folder):
    disk.install(folder)
    assert disk.packages()["python"] == {}


@pytest.mark.parametrize(
    ("mounts", "is_listed"),
    [
        ([("259:2", "/", r"/my\040data", "xfs")], True),
        ([("0:40", "/", r"/my\040data", "autofs"), ("259:2", "/", r"/my\040data", "xfs")], True),
        ([("0:50", "/", r"/my\040data", "nfs4")], False),
        ([("0:51", "/", r"/my\040data", "tmpfs")], False),
        ([("259:1", "/srv", r"/my\040data", "ext4")], False),
        ([("253:0", "/", r"/my\040data", "ext4")], False),
    ],
    ids=["a second volume", "an automount", "NFS", "memory", "a bind mount", "LVM on the instance store"],
)
def test_a_mount_is_searched_only_if_the_image_will_hold_it(disk, mounts, is_listed):
    disk.write("/sys/dev/block/259:2/device/model", "Amazon Elastic Block Store    \n")
    disk.write("/sys/dev/block/253:0/slaves/nvme1n1/device/model", "Amazon EC2 NVMe Instance Storage    \n")
    disk.mount(*mounts)
    disk.install("/my data")
    assert bool(disk.packages()["python"]) == is_listed


def test_a_containers_volume_is_left_out(disk):
    disk.write("/run/.containerenv", "")
    disk.mount(("259:2", "/", "/data", "xfs"))
    disk.install("/data")
    disk.install("/srv")
    assert list(disk.packages()["python"]) == ["/srv"]


def test_links_that_loop_are_not_followed(disk):
    disk.install("/srv")
    disk.path("/srv/again").symlink_to(".")
    disk.path("/srv/loop").symlink_to("loop")
    found = disk.packages()
    assert found["python"] == {"/srv": [SIX]}
    assert found["unreadable"] == {}


def test_a_folder_whose_name_is_not_utf8_is_listed_with_escapes(disk):
    disk.install(os.fsdecode(b"/srv/caf\xe9"))
    assert disk.packages()["python"] == {r"/srv/caf\xe9": [SIX]}


def test_no_control_character_of_the_disk_reaches_the_manifest(disk):
    env = "/srv/\x1b[2J\x9b\n"
    disk.conda(env, channel="\x9b2J")
    disk.install(f"{env}/{SITE}/\x07")
    disk.write(f"{env}/torn.egg", "")
    found = disk.packages()
    shown = r"/srv/\x1b[2J\x9b\n"
    assert found["python"] == {shown: [SIX | {"folder": r"\x07"}]}
    assert found["conda"][shown][0]["channel"] == r"\x9b2J"
    assert list(found["unreadable"]) == [f"{shown}/torn.egg"]


def test_the_address_from_which_a_package_came_stays_out_of_the_manifest(disk):
    disk.install("/srv")
    disk.write("/srv/six-1.16.dist-info/direct_url.json", '{"url": "https://ada:hunter2@example.com/six.git"}')
    assert disk.packages()["python"] == {"/srv": [SIX]}


def test_what_cannot_be_read_is_named_and_is_taken_for_no_package(disk):
    disk.install("/srv")
    disk.path("/srv/empty-1.dist-info").mkdir()
    disk.path("/srv/loop-1.dist-info").symlink_to("loop-1.dist-info")
    os.mkfifo(disk.path("/srv/pipe-1.dist-info/METADATA"))
    disk.path("/srv/noise-1.egg-info").write_bytes(b"\xff\x00hunter2")
    disk.write("/srv/template.egg-info/PKG-INFO", "Name: {{ hunter2 }}\nVersion: 1\n")
    disk.write("/srv/unversioned.egg-info/PKG-INFO", "Name: unversioned\n")
    disk.write("/srv/torn-1.egg", "PK")
    disk.write("/srv/conda-meta/torn.json", '{"name": "hunter2')
    disk.write("/srv/conda-meta/list.json", "[]")
    found = disk.packages()
    assert found["python"] == {"/srv": [SIX]}
    assert found["conda"] == {"/srv": []}
    assert len(found["unreadable"]) == 9
    assert found["unreadable"]["/srv/unversioned.egg-info"] == "Its metadata has no valid version"
    assert "hunter2" not in json.dumps(found)


def test_a_folder_that_cannot_be_listed_is_named(disk):
    folder = os.open(disk.root, os.O_RDONLY)
    for _ in range(17):  # past the longest path that the kernel takes, which stops root too
        os.mkdir("d" * 255, dir_fd=folder)
        above, folder = folder, os.open("d" * 255, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)
    assert list(disk.packages()["unreadable"].values()) == ["File name too long"]
