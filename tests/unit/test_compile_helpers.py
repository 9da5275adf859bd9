"""The builder's half of `bakery_compile`, run on this machine: what changes a key, and what an entry may install."""

import hashlib
import importlib.util
import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from bakery.core import assets

HELPERS = assets.ROLES / "prepare/files/bin"
PACKAGES = {"gcc-14": "14.2.0-19", "libc6": "2.41-12", "libhwloc-dev": "2.12.0-4", "linux-libc-dev": "6.12.57-1"}


def load(name):
    spec = importlib.util.spec_from_file_location(name, HELPERS / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    exec(compile(spec.loader.get_source(name), spec.origin, "exec"), vars(module))  # which leaves no __pycache__
    return module


compile_inputs = load("compile_inputs")


class Machine:
    """A builder whose PATH, packages and /usr are a scratch folder's."""

    def __init__(self, top):
        self.top = top
        self.packages = PACKAGES | {"openssl": "3.5.1-1", "flex": "2.6.4-8"}
        self.environment = {"PATH": str(top / "bin"), "gencode": "sm_80"}
        self.kernels_header = str(self.write("usr/include/linux/version.h", "6.12.57"))
        for name in ("source/main.c", "bin/cc", "bin/ld", "usr/include/hwloc.h", "efa/lib/libfabric.so.1"):
            self.write(name, "first")
        for name in ("bin/nvcc", "nvvm/bin/cicc", "include/nccl.h", "lib64/libnccl.so", "lib64/libcublas.so.13.0"):
            self.write(f"cuda/{name}", "first")

    def write(self, name, text):
        path = self.top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def versions(self):
        return sorted(self.packages.items())

    def files(self, name):
        return [self.kernels_header]

    def inputs(self):
        uses = [str(self.top / "cuda"), str(self.top / "ef*")]
        task = {"source": str(self.top / "source"), "uses": uses, "packages": ["flex"], "environment": self.environment}
        return compile_inputs.describe(task, self)["inputs"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_inputs, "USR", str(tmp_path / "usr"))
    return Machine(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "source/main.c",
        "source/new.patch",
        "bin/cc",
        "bin/ld",
        "bin/clang",
        "usr/include/hwloc.h",
        "usr/local/include/own.h",
        "usr/local/lib/libown.a",
        "efa/lib/libfabric.so.1",
        "cuda/bin/nvcc",
        "cuda/nvvm/bin/cicc",
        "cuda/include/nccl.h",
        "cuda/lib64/libnccl.so",
        "cuda/lib64/libcublas.so.13.1",
    ],
)
def test_a_file_that_a_compile_may_read_changes_the_key(machine, name):
    before = machine.inputs()
    machine.write(name, "other")
    assert machine.inputs() != before


@pytest.mark.parametrize("package", [*PACKAGES, "flex", "libnuma-dev", "numactl-devel", "binutils-x86-64-linux-gnu"])
def test_a_package_that_a_compile_may_use_changes_the_key(machine, package):
    before = machine.inputs()
    machine.packages[package] = "7.1.0-1"
    assert machine.inputs() != before


def test_a_variable_changes_the_key_be_it_the_tasks_or_the_builders(machine, monkeypatch):
    seen = [machine.inputs()]
    machine.environment["gencode"] = "sm_90"
    seen.append(machine.inputs())
    monkeypatch.setenv("CFLAGS", "-O0")
    seen.append(machine.inputs())
    assert seen[0] != seen[1] != seen[2]


def test_a_compiler_or_folder_that_a_variable_names_counts_by_its_bytes(machine):
    machine.environment |= {"CXX": "own++ -m64", "CPATH": f"/nowhere:{machine.top / 'headers'}"}
    for name in ("bin/own++", "headers/own.h"):
        machine.write(name, "first")
        before = machine.inputs()
        machine.write(name, "other")
        assert machine.inputs() != before


def test_what_a_script_may_copy_from_a_source_folder_changes_the_key(machine):
    source = machine.top / "source"
    (source / "link").symlink_to("/none/a")
    seen = [machine.inputs()["source"]]
    (source / "link").unlink()
    (source / "link").symlink_to("/none/b")
    seen.append(machine.inputs()["source"])
    (source / "main.c").chmod(0o700)
    seen.append(machine.inputs()["source"])
    (source / "empty").mkdir()
    seen.append(machine.inputs()["source"])
    assert len(set(seen)) == 4
    machine.write("source/.git/HEAD", "other")
    assert machine.inputs()["source"] == seen[-1]


def test_what_a_new_base_usually_brings_keeps_the_key(machine, monkeypatch):
    before = machine.inputs()
    machine.packages |= {"openssl": "3.5.4-1", "linux-libc-dev": "6.12.63-1", "jq": "1.7", "kernel-devel": "6.1"}
    machine.write("usr/include/linux/version.h", "6.12.63")
    os.utime(machine.top / "source/main.c", (0, 0))
    monkeypatch.setenv("HOSTNAME", "another")
    monkeypatch.setenv("https_proxy", "http://another")
    assert machine.inputs() == before


def output(action, **task):
    argv = [sys.executable, HELPERS / "compile_output.py", action]
    return subprocess.run(argv, input=json.dumps(task, default=str), capture_output=True, text=True)


def build(top, script):
    (top / "source").mkdir()
    task = {"source": top / "source", "installs": [top / "opt"], "folder": top / "build", "archive": top / "out.tgz"}
    variables = {"prefix": str(top / "opt")}
    return output("build", script=script, variables=variables, is_for_the_cache=True, **task)


def install(top, replace=False, links_to=None, sha256=None):
    sha256 = sha256 or hashlib.sha256((top / "out.tgz").read_bytes()).hexdigest()
    task = {"archive": top / "out.tgz", "installs": [top / "opt"], "replace": replace, "links_to": links_to or {}}
    done = output("install", sha256=sha256, **task)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("replace", [False, True])
def test_what_a_script_stages_is_installed_with_its_modes_and_links(tmp_path, replace):
    script = 'mkdir -p "$DESTDIR$prefix"; cd "$DESTDIR$prefix"; echo hi >a; chmod 4750 a; ln a b; ln -s /none c'
    assert build(tmp_path, script).returncode == 0
    opt = tmp_path / "opt"
    opt.mkdir()
    (opt / "old").write_text("old")
    (opt / "a").symlink_to("old")
    assert install(tmp_path, replace) == {}
    assert (opt / "a").lstat().st_mode == 0o104750
    assert (opt / "b").samefile(opt / "a")
    assert os.readlink(opt / "c") == "/none"
    assert [path.read_text() for path in opt.glob("old")] == ([] if replace else ["old"])


def test_a_script_gets_no_variable_that_the_key_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN", "1")
    assert build(tmp_path, '[ -z "${UNSEEN-}" ]; mkdir -p "$DESTDIR$prefix"').returncode == 0


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('mkdir "$prefix"', "It must install under DESTDIR"),
        ('mkdir -p "$DESTDIR$prefix"; touch "$DESTDIR/stray"', "/stray, which is outside `installs`"),
        ("#!/usr/bin/env bash\n[[ -n a ]] && exit 7", "exit code 7"),
    ],
)
def test_a_script_that_goes_wrong_is_told_how(tmp_path, script, words):
    done = build(tmp_path, script)
    assert done.returncode == 1
    assert words in done.stderr


def test_an_entry_notes_what_it_links_to_and_needs_that_unchanged(tmp_path):
    links_to = json.loads(build(tmp_path, 'install -D /bin/sh "$DESTDIR$prefix/sh"').stdout)["links_to"]
    [libc] = [path for path in links_to if path.endswith("/libc.so.6")]
    assert install(tmp_path, links_to=links_to | {libc: "0" * 64}) == {"other_library": libc}
    assert not (tmp_path / "opt").exists()
    assert install(tmp_path, links_to=links_to) == {}


def test_a_file_that_changed_on_its_way_is_refused(tmp_path):
    build(tmp_path, 'mkdir -p "$DESTDIR$prefix"')
    assert "sha256" in install(tmp_path, sha256="0" * 64)["refused"]
    (tmp_path / "out.tgz").write_bytes(b"no archive")
    assert install(tmp_path) == {"refused": "it is no tar file"}


@pytest.mark.parametrize(
    "members",
    [
        [("outside/file", tarfile.REGTYPE, "")],
        [("opt/../outside/file", tarfile.REGTYPE, "")],
        [("optional", tarfile.REGTYPE, "")],
        [("opt/link", tarfile.SYMTYPE, "../outside"), ("opt/link/file", tarfile.REGTYPE, "")],
        [("opt/link/file", tarfile.REGTYPE, ""), ("opt/link", tarfile.SYMTYPE, "../outside")],
        [("opt/link", tarfile.SYMTYPE, "../outside/file"), ("opt/link", tarfile.REGTYPE, "")],
        [("opt/hard", tarfile.LNKTYPE, "outside/file")],
        [("opt/pipe", tarfile.FIFOTYPE, "")],
    ],
)
def test_an_entry_that_reaches_outside_its_folders_is_refused_whole(tmp_path, members):
    (tmp_path / "outside").mkdir()
    with tarfile.open(tmp_path / "out.tgz", "w:gz") as archive:
        for name, kind, target in [("opt", tarfile.DIRTYPE, ""), *members]:
            member = tarfile.TarInfo(f"{tmp_path}/{name}".lstrip("/"))
            member.type, member.linkname = kind, target
            archive.addfile(member, io.BytesIO())
    assert "refused" in install(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out.tgz", "outside"]
