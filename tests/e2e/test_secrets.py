"""Secrets with the real solver and in real bakes, and a package index that asks for them."""

import hashlib
import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import ThreadingHTTPServer

import pytest

from tests import packages, private_index

SECRETS = {"PYPI_TOKEN": "FAKEpypi0001", "DL": "FAKEdownload0002"}
WRITTEN_OUT = "FAKEwritten0003"
ENV = "components: {conda: {envs: {e: {requirements: req.txt}}}}"
SERVE_ON_THE_BUILDER = """
- ansible.builtin.copy: {src: index/, dest: /tmp/index}
- ansible.builtin.command: systemd-run --working-directory=/tmp/index python3 private_index.py PORT
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Gives its folder, its address, and requirements that reach it in four ways."""
    folder = tmp_path_factory.mktemp("index")
    tokens = [*SECRETS.values(), WRITTEN_OUT, "FAKErotated0004"]
    (folder / "digests").write_text("\n".join(hashlib.sha256(token.encode()).hexdigest() for token in tokens))
    shutil.copy(private_index.__file__, folder)
    wheels = {name: packages.write_wheel(folder, name) for name in ("listed", "named", "queried", "written")}
    digest = hashlib.sha256(wheels["listed"].read_bytes()).hexdigest()
    (folder / "simple/listed").mkdir(parents=True)
    link = f'<a href="/{wheels["listed"].name}#sha256={digest}">{wheels["listed"].name}</a>'
    (folder / "simple/listed/index.html").write_text(f"<!DOCTYPE html>{link}")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(private_index.Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        lines = [
            f"--index-url http://ci:${{PYPI_TOKEN}}@{host}/simple",
            "listed",
            f"named @ http://ci:${{PYPI_TOKEN}}@{host}/{wheels['named'].name}",
            f"queried @ http://{host}/{wheels['queried'].name}?access=${{DL}}",
            f"written @ http://ci:{WRITTEN_OUT}@{host}/{wheels['written'].name}",
        ]
        yield folder, host, "\n".join(lines)
        server.shutdown()


def files_with_a_secret(*places):
    return subprocess.run(["grep", "-rlE", "FAKE[a-z]+000", *places], capture_output=True, text=True).stdout.split()


def test_the_lock_names_variables_and_stays_the_same_after_a_rotation(project, index):
    folder, host, requirements = index
    packages.commit(folder / "repo", packages.sources("cloned", "1.0"))
    subprocess.run(["git", "-C", folder / "repo", "update-server-info"], check=True)
    project.write("recipes/req.txt", f"{requirements}\ngit+http://ci:${{PYPI_TOKEN}}@{host}/repo/.git")
    project.recipe("r", f"os: debian13\nbase: {{ami: ami-0123456789abcdef0}}\n{ENV}")
    assert "needs DL, PYPI_TOKEN from the environment" in project.run("lock", "r", code=2).stderr

    project.run("lock", "r", env=SECRETS)
    lock = project.dir / "bakery.lock"
    pins = json.loads(lock.read_text())["recipes"]["r"]["environments"]["envs/e"]["pip"]
    assert pins[0].startswith(f"cloned @ git+http://ci:${{PYPI_TOKEN}}@{host}/repo/.git@")
    assert pins[2].startswith(f"named @ http://ci:${{PYPI_TOKEN}}@{host}/")
    assert files_with_a_secret(lock, project.home) == []

    before = lock.read_text()
    assert "FAKE" not in project.run("lock", "r", "--update", env=SECRETS | {"DL": "FAKErotated0004"}).stdout
    assert lock.read_text() == before

    # As release 0.1.0 wrote it.
    lock.write_text(before.replace("${PYPI_TOKEN}", "FAKEold0005").replace("[redacted]", f"ci:{WRITTEN_OUT}"))
    mended = project.run("lock", "r")
    assert "Replace that secret" in mended.stderr
    assert "FAKE" not in mended.stdout
    assert lock.read_text() == before


@pytest.mark.slow
def test_packages_from_a_private_index_install_and_leave_no_secret(cloud, index):
    folder, host, requirements = index
    shutil.copytree(folder, cloud.dir / "recipes/serve/files/index")
    cloud.write("recipes/serve/tasks/main.yml", SERVE_ON_THE_BUILDER.replace("PORT", host.partition(":")[2]))
    cloud.write("recipes/req.txt", requirements)
    cloud.recipe("private", f"os: debian13\nbefore: [./serve]\nsecrets: [PYPI_TOKEN]\n{ENV}")
    cloud.build("private", env=SECRETS | {"WANDB_MODE": "offline"})
    shown = cloud.json("show", "private")
    installed = {package["name"] for package in shown["packages"]["pip"]["/opt/conda/envs/e"]}
    assert installed >= {"listed", "named", "queried", "written"}
    assert ("no secret of the bake is on the disk", "passed") in {
        (row["name"], row["status"]) for row in shown["checks"]
    }
    stored = [cloud.state / name for name in ("wandb", "wandb-data", "local/objects", "local/logs", "local/state")]
    assert files_with_a_secret(cloud.dir / "bakery.lock", *stored) == []
    assert cloud.build("private")["reused"] is True


@pytest.mark.slow
def test_an_image_that_holds_a_secret_or_a_masked_variable_fails_and_is_removed(cloud):
    shell = """
        printf %s {{ bakery_secrets.WANDB_LOGIN | b64encode }} >/usr/lib/login
        echo "index https://host/{{ pkg_token }}" >/var/lib/index
    """
    cloud.recipe("leaky", "os: debian13\nsecrets: [WANDB_LOGIN]", shell=shell)
    env = {"BAKERY_SECRETS": json.dumps({"WANDB_LOGIN": "FAKElogin0006"}), "BAKERY_MITOGEN": "false"}
    error = cloud.run("build", "leaky", "--set", "vars.pkg_token=FAKEvar0007", code=1, env=env).stderr
    assert "/usr/lib/login holds the secret WANDB_LOGIN" in error
    assert "/var/lib/index holds the value of vars.pkg_token" in error
    assert "FAKE" not in error
    assert cloud.leftovers() == []
