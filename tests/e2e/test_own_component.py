"""A component, a GPU, an instance type and a `before` role from a user's folder alone, through a real bake."""

import hashlib
import json

import pytest

from tests.own_component import CATALOG, TASKS, write_archive, write_hello

RECIPE = """
os: debian13
targets: [p9.48xlarge]
before: [./roles/proxy]
components:
  hello: {version: 1.10, greeting: "{{ Hi }}", url: "file:./hello-1.10.tar.gz"}
"""
PROXY_TASKS = """
- name: Name the proxy
  ansible.builtin.copy: {dest: /etc/proxy, content: proxy.example, mode: "0644"}
"""
NOTE_THE_PROXY = """
- name: Note the proxy that was there already
  ansible.builtin.copy: {src: /etc/proxy, dest: /opt/hello/proxy, remote_src: true, mode: "0644"}
"""
CHECKS = """
checks:
  - name: hello is the recipe's version, and greets the GPU
    run: |
      said=$(/opt/hello/hello)
      [ "$said" = "$hello_version: $hello_greeting, sm_130" ] || fail "it said $said"
  - name: the proxy was set before hello was installed
    run: grep -x proxy.example /opt/hello/proxy
"""


@pytest.fixture(scope="module")
def sha256(site):
    """Writes the user's files, and gives the checksum of hello's archive."""
    site.write("catalog.yaml", CATALOG)
    write_hello(site, tasks=TASKS + NOTE_THE_PROXY)
    site.write("components/hello/checks/main.yml", CHECKS)
    site.write("recipes/roles/proxy/tasks/main.yml", PROXY_TASKS)
    site.recipe("greeter", RECIPE)
    archive = write_archive(site.dir / "recipes/hello-1.10.tar.gz", "1.10")
    return hashlib.sha256(archive.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def image(site, sha256):
    return site.build("greeter")


@pytest.mark.slow
def test_the_image_passes_the_components_own_checks(site, image):
    checks = site.json("show", "greeter")["checks"]
    assert [check["status"] for check in checks if check["role"] == "hello"] == ["passed", "passed"]


@pytest.mark.slow
def test_the_download_is_pinned_in_the_lock(site, image, sha256):
    pins = json.loads((site.dir / "bakery.lock").read_text())["recipes"]["greeter"]
    assert pins["archives"] == {"hello": {"source": "file:hello-1.10.tar.gz", "sha256": sha256}}


def test_the_schema_has_the_components_options(site, sha256):
    assert site.json("schema")["$defs"]["Hello"]["properties"].keys() == {"version", "greeting", "url", "sha256"}


@pytest.mark.slow
def test_diff_shows_the_component(site, tiny, image):
    assert {"name": "hello", "from": None, "to": "1.10"} in site.json("diff", "tiny", "greeter")["components"]


@pytest.mark.slow
def test_the_sbom_lists_the_component_with_its_checksum(site, image, sha256):
    [hello] = [part for part in site.json("sbom", "greeter")["components"] if part["name"] == "hello"]
    assert hello["version"] == "1.10"
    assert hello["hashes"] == [{"alg": "SHA-256", "content": sha256}]


@pytest.mark.slow
def test_a_corrected_gpu_makes_the_image_stale(site, image):
    catalog = site.write("catalog.yaml", CATALOG.replace("130", "131"))
    try:
        assert site.json("plan", "greeter")[0]["action"] == "bake"
    finally:
        catalog.write_text(CATALOG)
    assert site.json("plan", "greeter")[0]["action"] == "reuse"
