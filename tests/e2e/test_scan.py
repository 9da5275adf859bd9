"""`bakery scan`, with real grype and a database of invented advisories, on the records of a scripted account."""

import hashlib
import json
import subprocess
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from bakery.audit import containers
from bakery.audit.scanning import grype
from bakery.registry.container_manifest import ContainerManifest
from tests.scripted import Refused, scripted
from tests.standins.advisories import Advisory, write_database
from tests.unit import documents
from tests.unit.fake_registry import registry, version
from tests.unit.scanned import GATE, packages, pass_gate, system_package

__all__ = ["registry", "scripted"]

ADVISORIES = [
    Advisory("CVE-2099-0001", "glibc", "2.41-13"),
    Advisory("CVE-2099-0002", "glibc", severity="low"),
    Advisory("CVE-2099-0003", "glibc", "2.40-1", "critical"),
    Advisory("GHSA-2099-aaaa-0004", "urllib3", "1.26.19", "critical", "python", aliases=("CVE-2099-0004",)),
]
VENV = {"/opt/s3tool": {"urllib3": "1.26.5"}}
FIRST = f"web:{version(1)}"
SECOND = f"web:{version(2)}"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return write_database(tmp_path_factory.mktemp("advisories"), ADVISORIES)


@pytest.fixture(autouse=True)
def images(project, registry, database, monkeypatch):
    """The second image adds a venv."""
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", database["GRYPE_DB_CACHE_DIR"])
    registry.add(1, manifest={"packages": packages()})
    registry.add(2, manifest={"packages": packages(python=VENV)})


@pytest.fixture
def other_database(tmp_path, monkeypatch):
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", str(tmp_path / "other"))
    return partial(write_database, tmp_path / "other")


def brief(findings):
    return [(each["id"], each["package"], each["severity"], each["fixed_in"], each["where"]) for each in findings]


def test_findings_come_worst_first_with_their_fixes_and_places_and_are_recorded(registry):
    scan = registry.json("scan", SECOND)
    assert brief(scan["findings"]) == [
        ("GHSA-2099-aaaa-0004", "urllib3", "critical", "1.26.19", "/opt/s3tool"),
        ("CVE-2099-0001", "libc6", "high", "2.41-13", "system"),
        ("CVE-2099-0002", "libc6", "low", None, "system"),
    ]
    assert (scan["findings"][0]["aliases"], scan["findings"][1]["source"]) == (["CVE-2099-0004"], "glibc")
    assert (scan["scanner"], scan["warnings"], scan["partial"]) == (f"grype {grype.VERSION}", [], False)
    assert registry.stored(f"images/web/{version(2)}/scan.json")["findings"] == scan["findings"]


def test_against_shows_only_what_is_new_and_records_all(registry):
    registry.run("promote", FIRST, "stable", "--force", "--reason", "the first")
    out = registry.run("scan", SECOND, "--against", "stable").out
    assert "GHSA-2099-aaaa-0004" in out and "CVE-2099-0001" not in out
    assert f"1 new finding (1 critical), 1 with a fix, against web-{version(1)}." in out
    assert len(registry.stored(f"images/web/{version(2)}/scan.json")["findings"]) == 3


def test_fail_on_counts_only_fixable_findings_that_are_shown(registry):
    assert "CVE-2099-0001 (high)" in registry.run("scan", FIRST, "--fail-on", "LOW", code=1).err
    registry.run("scan", FIRST, "--fail-on", "critical")
    registry.run("scan", FIRST, "--fail-on", "low", "--against", version(2))


def test_the_driver_cuda_and_conda_are_listed_as_unscanned(registry):
    conda = [{"name": name, "version": "1", "build": "0", "channel": "c", "subdir": "s"} for name in ("zlib", "six")]
    held = packages(system_package("nvidia-fabricmanager", "580-1"), conda={"/opt/conda": conda})
    held["python"] = {"/opt/conda": [{"name": "six", "version": "1", "conda_package": "six"}]}
    held["python"]["/opt/conda"].append({"name": "zipp", "version": "1", "conda_package": "zlib", "folder": "z/vendor"})
    components = {"devtools": {}, "efa": {"source": "distro"}, "nvidia_driver": {"version": "580"}, "cuda": {}}
    lock = {"archives": {"nvidia_driver": {"source": "file:driver.run", "sha256": documents.SHA256}}}
    registry.add(3, manifest={"packages": held, "components": components, "lock": lock})
    unscanned = registry.json("scan", f"web:{version(3)}")["unscanned"]
    assert [each["package"] for each in unscanned] == ["nvidia-driver", "cuda", "nvidia-fabricmanager", "zlib"]
    expected = "Unscanned: nvidia-driver, cuda, 1 of the system packages (NVIDIA's or EFA's), 1 of the conda packages."
    assert expected in registry.run("scan", f"web:{version(3)}").out


def test_what_a_base_or_a_script_may_have_brought_is_listed_as_unscanned(registry):
    """NVIDIA's packages of the driver have the name and the source of Ubuntu's."""
    driver = system_package("libnvidia-compute-580", "580-1", "nvidia-graphics-drivers-580")
    held = packages(driver, system_package("libcublas-12-8", "12.8-1"), python={"/opt/venv": {"urllib3": "unknown"}})
    recipe = documents.manifest()["resolved_recipe"] | {"base": {"ami": "ami-0000000a"}, "scripts": [{"run": "make"}]}
    registry.add(3, manifest={"packages": held, "resolved_recipe": recipe})
    assert (
        "Unscanned: 2 of the system packages (NVIDIA's or EFA's), 1 of the Python packages, "
        "what came without a package manager from the base image or your files, scripts and roles."
    ) in registry.run("scan", f"web:{version(3)}").out


def test_what_the_bake_could_not_read_is_a_warning(registry):
    registry.add(3, manifest={"packages": packages() | {"unreadable": {"/opt/venv/x.dist-info": "it has no name"}}})
    assert "could not read /opt/venv/x.dist-info" in registry.json("scan", f"web:{version(3)}")["warnings"][0]


def test_a_copy_inside_another_package_is_a_finding_of_its_own(registry):
    held = packages(python=VENV)
    held["python"]["/opt/s3tool"].append({"name": "urllib3", "version": "1.26.5", "folder": "tool/_vendor"})
    registry.add(3, manifest={"packages": held})
    out = registry.run("scan", f"web:{version(3)}").out
    assert out.count("GHSA-2099-aaaa-0004") == 2 and "/opt/s3tool (tool/_vendor)" in out


@pytest.mark.parametrize("program", ["true", "false"])
def test_a_program_that_is_no_grype_exits_3(registry, monkeypatch, program):
    monkeypatch.setenv("BAKERY_GRYPE", program)
    assert "nothing was scanned" in registry.run("scan", FIRST, code=3).err


def test_a_distribution_that_the_database_lacks_is_unscanned_and_not_clean(registry, other_database, caplog):
    other_database([Advisory("CVE-2099-0001", "glibc", "9", system="ubuntu2204")])
    registry.add(3, manifest={"packages": packages(), "os": "ubuntu2404"})
    for image, system in ((FIRST, "debian13"), (f"web:{version(3)}", "ubuntu2404")):
        assert "Unscanned: all system packages" in registry.run("scan", image).out
        assert f"The database has no advisories for {system}" in caplog.text


def test_a_distribution_past_its_end_of_life_is_a_warning(registry, other_database):
    other_database(ADVISORIES, end_of_life=["debian13"])
    assert "debian13 is past its end of life" in registry.json("scan", FIRST)["warnings"][0]


def test_an_older_images_scan_says_that_its_inventory_is_partial(registry):
    libc = {"name": "libc6", "version": "2.41-12", "arch": "amd64"}
    registry.add(3, manifest={"packages": {"system": [libc], "conda": {}, "pip": {}}})
    assert "is partial" in registry.json("scan", f"web:{version(3)}")["warnings"][0]
    # It has the same glibc, although its own scan cannot show the findings.
    scan = registry.json("scan", SECOND, "--against", f"web:{version(3)}")
    assert [each["package"] for each in scan["findings"]] == ["urllib3"]
    assert "may count as new" in scan["warnings"][0]


def test_without_a_database_it_exits_3_and_records_nothing(registry, other_database):
    printed = registry.run("scan", FIRST, "--json", code=3)
    assert "There is no vulnerability database" in printed.err and "db import FILE" in printed.err
    assert "findings" not in printed.out
    assert not [key for key in registry.scripted.objects if "scan" in key]


def test_a_stale_database_exits_3_although_grype_is_told_not_to_mind(registry, other_database, monkeypatch):
    other_database(ADVISORIES, age=timedelta(days=6))
    monkeypatch.setenv("GRYPE_DB_VALIDATE_AGE", "false")
    assert "is stale: the vulnerability database was built 6 days ago" in registry.run("scan", FIRST, code=3).err
    monkeypatch.setenv("GRYPE_DB_MAX_ALLOWED_BUILT_AGE", "168h")
    assert registry.json("scan", FIRST)["findings"]


def test_a_damaged_database_exits_3(registry, other_database, tmp_path):
    other_database(ADVISORIES)
    (tmp_path / "other/6/vulnerability.db").write_text("half a download")
    assert "cannot be used" in registry.run("scan", FIRST, code=3).err


def test_grypes_own_settings_hide_no_finding(project, registry, monkeypatch):
    ignoring = "ignore: [{vulnerability: CVE-2099-0001}]"
    project.write(".grype.yaml", ignoring)
    (project.home / ".grype.yaml").write_text(ignoring)
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.setenv("GRYPE_ONLY_FIXED", "true")
    assert [each["id"] for each in registry.json("scan", FIRST)["findings"]] == ["CVE-2099-0001", "CVE-2099-0002"]


def test_the_database_is_downloaded_from_the_feed_once_for_both_images(registry, database, tmp_path, monkeypatch):
    """The feed is on loopback. Its latest.json follows grype/db/v6/distribution/latest.go."""
    feed = tmp_path / "feed/v6"
    feed.mkdir(parents=True)
    source = f"{database['GRYPE_DB_CACHE_DIR']}/6"
    subprocess.run(["tar", "czf", feed / "db.tar.gz", "-C", source, "vulnerability.db"], check=True)
    latest = {"status": "active", "schemaVersion": "v6.1.4", "built": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
    checksum = hashlib.sha256((feed / "db.tar.gz").read_bytes()).hexdigest()
    (feed / "latest.json").write_text(json.dumps(latest | {"path": "db.tar.gz", "checksum": f"sha256:{checksum}"}))
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append((self.command, self.path.partition("?")[0]))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=feed.parent)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("GRYPE_DB_UPDATE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GRYPE_DB_CACHE_DIR", str(tmp_path / "empty"))
        monkeypatch.setenv("GRYPE_DB_MAX_UPDATE_CHECK_FREQUENCY", "0")
        monkeypatch.delenv("GRYPE_DB_AUTO_UPDATE")
        scan = registry.json("scan", SECOND, "--against", FIRST)
        server.shutdown()
    assert [each["package"] for each in scan["findings"]] == ["urllib3"]
    assert [path for method, path in asked if method == "GET"] == ["/v6/latest.json", "/v6/db.tar.gz"]


def test_a_caller_who_may_only_read_gets_the_scan(registry, caplog):
    def refuse(*_):
        raise Refused("AccessDenied")

    registry.before["PutObject"] = refuse
    assert "CVE-2099-0001" in registry.run("scan", FIRST).out
    assert "is not recorded" in caplog.text


def test_sarif_has_a_rule_for_each_advisory_and_a_result_at_the_recipe(project, registry):
    project.recipe("web")
    log = json.loads(registry.run("scan", SECOND, "--format", "sarif").out)
    [run] = log["runs"]
    scores = {rule["id"]: rule["properties"]["security-severity"] for rule in run["tool"]["driver"]["rules"]}
    assert scores == {"GHSA-2099-aaaa-0004": "9.5", "CVE-2099-0001": "8.0", "CVE-2099-0002": "2.0"}
    assert [(result["ruleId"], result["level"]) for result in run["results"]] == [
        ("GHSA-2099-aaaa-0004", "error"),
        ("CVE-2099-0001", "error"),
        ("CVE-2099-0002", "note"),
    ]
    [place] = run["results"][0]["locations"]
    assert (log["version"], place["physicalLocation"]["artifactLocation"]["uri"]) == ("2.1.0", "recipes/web.yaml")
    assert "urllib3 1.26.5 in /opt/s3tool, fixed in 1.26.19" in run["results"][0]["message"]["text"]


def test_a_container_is_held_against_an_ami_and_its_alerts_are_its_own(registry, monkeypatch):
    baked = ContainerManifest(**documents.container() | {"packages": packages(python=VENV)})
    monkeypatch.setattr(containers, "manifest", lambda spelling, settings: baked)
    scan = registry.json("scan", "container:web", "--against", FIRST)
    assert [each["package"] for each in scan["findings"]] == ["urllib3"]
    assert [key for key in registry.scripted.objects if "scan" in key] == [f"images/web/{version(1)}/scan.json"]
    logs = [registry.json("scan", image, "--format", "sarif") for image in ("container:web", SECOND)]
    assert [log["runs"][0]["automationDetails"]["id"] for log in logs] == ["bakery/container:web/", "bakery/web/"]


def test_a_new_finding_blocks_a_promotion_a_waiver_lets_it_pass_and_an_expired_one_does_not(project, registry, caplog):
    def waive(until):
        waiver = f"{{id: CVE-2099-0004, reason: It never fetches a URL., until: {until}}}"
        project.recipe("web", f"os: debian13\ngate: {GATE}\nscan: {{fail_on: high, waive: [{waiver}]}}")

    today = datetime.now(UTC).date()
    project.recipe("web", f"os: debian13\ngate: {GATE}\nscan: {{fail_on: high}}")
    registry.run("promote", FIRST, "stable", "--force", "--reason", "the first")
    pass_gate(registry, 2)
    refusal = registry.run("promote", SECOND, "stable", code=1).err
    assert "GHSA-2099-aaaa-0004 (critical) in urllib3 1.26.5" in refusal and "CVE-2099-0001" not in refusal

    waive(today - timedelta(days=1))
    assert "expired" in registry.run("promote", SECOND, "stable", code=1).err
    assert registry.pointer("stable") == "ami-00000001"

    waive(today + timedelta(days=1))
    registry.run("promote", SECOND, "stable")
    assert "It never fetches a URL." in caplog.text
    assert registry.pointer("stable") == "ami-00000002"
