"""What the local cloud keeps on disk, and what it asks of this machine."""

import json
import os
from dataclasses import replace

import pytest

from bakery.core import settings
from bakery.core.errors import BakeryError
from bakery.local import control, host
from bakery.local.layout import Identity, Layout
from bakery.local.store import Store


def test_a_resource_with_a_later_releases_key_opens_and_keeps_it(project):
    stored = {"schema": 1, "kind": "vpc", "id": "vpc-1", "account": "1", "region": "r", "data": {}, "private": {}}
    path = project.write("state/vpc/vpc-1.json", json.dumps(stored | {"later": 1}))
    store = Store(project.dir / "state")
    store.load()
    vpc = store.get("vpc", "vpc-1")
    vpc.data["State"] = "available"
    store.save(vpc)
    assert json.loads(path.read_text()) == stored | {"later": 1, "data": {"State": "available"}}


def test_an_identity_with_a_later_releases_key_opens_and_keeps_it(project):
    stored = {"schema": 1, "id": "ab", "secret": "cd", "port": 1, "ssh_port": 22, "later": 1}
    path = project.write("local/cloud.json", json.dumps(stored))
    layout = Layout(project.dir)
    layout.save(replace(layout.identity(), port=2))
    assert json.loads(path.read_text()) == stored | {"port": 2}


@pytest.mark.parametrize("damage", [b"", b"\xff\x00\xfe", b'{"schema": 1}', b'{"schema": 1, "seed": "", "id": 7}'])
@pytest.mark.parametrize("name", ["cloud.json", "misbehaviour.json", "state/instance/i-1.json"])
def test_a_damaged_file_is_named(project, name, damage):
    layout = Layout(project.dir)
    readers = {"cloud.json": layout.identity, "misbehaviour.json": layout.misbehaviour_seed}
    project.write(f"local/{name}", "").write_bytes(damage)
    with pytest.raises(BakeryError, match=f"{name} is damaged"):
        readers.get(name, Store(layout.root / "state").load)()


def test_a_reset_removes_the_network_that_a_stopped_cloud_kept(project, monkeypatch):
    podman = project.write("bin/podman", f'#!/bin/sh\necho "$@" >>{project.dir}/calls')
    podman.chmod(0o755)
    monkeypatch.setenv("PATH", f"{podman.parent}:{os.environ['PATH']}")
    Layout(project.state).save(Identity(id="ab"))
    control.reset(settings.load(home=project.state))
    assert "network rm bakery-ab" in (project.dir / "calls").read_text()


def test_a_user_who_cannot_run_podman_is_told_why_and_what_to_do(monkeypatch):
    monkeypatch.setattr(host, "is_root", lambda: False)
    monkeypatch.setattr(host.os, "access", lambda path, mode: path != "/dev/net/tun")
    [problem] = [problem for problem in host.instance_problems() if "/dev/net/tun" in problem.message]
    assert "sudo" in problem.remedy


def test_kvm_that_opens_is_used_unless_it_is_turned_off(monkeypatch):
    monkeypatch.setattr(host.os, "access", lambda path, mode: True)
    monkeypatch.delenv("LOCAL_CLOUD_KVM", raising=False)
    assert host.has_kvm()
    monkeypatch.setenv("LOCAL_CLOUD_KVM", "off")
    assert not host.has_kvm()
