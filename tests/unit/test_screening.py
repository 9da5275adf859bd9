"""A recipe's `scan` in promotions, gates, the night and the report. tests/e2e/test_scan.py runs grype itself."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import bakery
from bakery.audit.scanning import coverage, sarif
from bakery.audit.scanning.scanner import Scanner
from bakery.bake.pipeline import BuildResult
from bakery.core import times
from bakery.core.errors import BakeryError, CannotScan
from bakery.registry import promotion, resolve
from bakery.registry.scans import Finding, Scan, Unscanned
from bakery.release import gate_run, nightly
from tests.unit import documents
from tests.unit.fake_registry import version
from tests.unit.scanned import GATE, packages, pass_gate, system_package

SECOND = f"web:{version(2)}"
NIGHT = ("ci", "nightly", "web")


def finding(number, **changes):
    usual = {"aliases": [], "severity": "high", "kind": "system", "package": "libc6", "source": "glibc"}
    usual |= {"installed": "2.41-12", "fixed_in": "2.41-13", "where": "system", "url": None}
    return Finding(**{"id": f"CVE-2099-{number:04}", **usual, **changes})


@pytest.fixture
def found(monkeypatch):
    """The findings of each image, by its number. Without a `database` nothing can be scanned."""
    fake = SimpleNamespace(of={}, database=True, scanned=[], unscanned=[])

    def scan(_, manifest):
        if not fake.database:
            raise CannotScan("There is no vulnerability database.", "Import one.")
        number = int(manifest.version.partition(".")[2])
        fake.scanned.append(number)
        driver = Unscanned(kind="download", package="nvidia-driver", installed="580", where="system", reason="None.")
        about = {"when": times.iso(), "scanner": "grype 1", "database_built": times.iso(), "partial": False}
        unscanned = [driver, *fake.unscanned]
        return Scan(image=manifest.name, **about, findings=fake.of.get(number, []), unscanned=unscanned, warnings=[])

    monkeypatch.setattr(Scanner, "scan", scan)
    monkeypatch.setattr(times, "now", lambda: datetime(2026, 1, 31, 23, 59, tzinfo=UTC))
    return fake


@pytest.fixture
def write(project):
    def write_recipe(scan="{fail_on: high}", more=""):
        project.recipe("web", f"os: debian13\ngate: {GATE}\nscan: {scan}\n{more}")

    write_recipe()
    return write_recipe


@pytest.fixture
def web(registry, found, write):
    """Three images that have passed their gate. The first is stable, and has finding 1."""
    for number in (1, 2, 3):
        registry.add(number, manifest={"packages": packages()})
        pass_gate(registry, number)
    found.of[1] = [finding(1)]
    registry.run("promote", f"web:{version(1)}", "stable", "--force", "--reason", "the first")


def waiving(id="CVE-2099-0002", until="2026-01-31", more=""):
    return f"{{fail_on: high, waive: [{{id: {id}, reason: Not reachable., until: {until}{more}}}]}}"


@pytest.mark.parametrize(
    ("second", "code"),
    [
        (finding(2), 1),
        (finding(2, severity="critical"), 1),
        (finding(2, severity="medium"), 0),
        (finding(2, fixed_in=None), 0),
        (finding(1, installed="2.41-12+b1"), 0),
        (finding(1, package="libc6-renamed"), 0),
        (finding(1, package="musl", source=None), 1),
        (finding(1, kind="python", source=None), 1),
    ],
)
def test_only_a_new_fixable_finding_of_that_severity_blocks(registry, web, found, second, code):
    found.of[2] = [second]
    registry.run("promote", SECOND, "stable", code=code)
    assert registry.pointer("stable") == ("ami-00000001" if code else "ami-00000002")


def test_an_unrated_finding_passes_with_a_warning(registry, web, found, caplog):
    found.of[2] = [finding(2, severity="unknown")]
    registry.run("promote", SECOND, "stable")
    assert "no severity yet, so they do not block: CVE-2099-0002" in caplog.text


def test_without_a_stable_every_finding_is_new(registry, found, write):
    registry.add(2)
    pass_gate(registry, 2)
    found.of[2] = [finding(1)]
    assert "all new as there is no stable yet" in registry.run("promote", SECOND, "stable", code=1).err


@pytest.mark.parametrize(
    ("scan", "code"),
    [
        (waiving(), 0),
        (waiving(until="20260131"), 0),
        (waiving(until="'2026-01-30'"), 1),
        (waiving("cve-2099-0002"), 0),
        (waiving("GHSA-2099-aaaa-0002"), 0),
        (waiving("CVE-2099-0003"), 1),
        (waiving(more=", package: glibc"), 0),
        (waiving(more=", package: musl"), 1),
        ("{}", 0),
    ],
)
def test_a_waiver_holds_for_its_finding_through_its_last_day(registry, web, found, write, scan, code):
    found.of[2] = [finding(2, aliases=["GHSA-2099-aaaa-0002"])]
    write(scan)
    registry.run("promote", SECOND, "stable", code=code)


@pytest.mark.parametrize("advisory", ["ALAS2KERNEL-5.10-2099-001", "ALAS2023NVIDIA-2099-1", "ALAS-2099-1"])
def test_each_form_of_amazons_ids_can_be_waived(registry, web, found, write, advisory):
    found.of[2] = [finding(2, id=advisory)]
    write(waiving(advisory))
    registry.run("promote", SECOND, "stable")


def test_a_python_package_is_the_same_one_in_each_spelling_of_its_name(registry, web, found, write):
    python = {"kind": "python", "source": None}
    found.of[1] = [finding(1, package="ruamel.yaml", **python)]
    found.of[2] = [finding(1, package="ruamel_yaml", **python), finding(2, package="scikit_learn", **python)]
    write(waiving(more=", package: Scikit-Learn"))
    registry.run("promote", SECOND, "stable")


def test_a_waiver_of_one_cve_does_not_waive_an_advisory_about_several(registry, web, found, write):
    found.of[2] = [finding(2, id="ALAS2023-2099-1", aliases=["CVE-2099-0002", "CVE-2099-0003"])]
    write(waiving())
    registry.run("promote", SECOND, "stable", code=1)
    write(waiving("ALAS2023-2099-1"))
    registry.run("promote", SECOND, "stable")


@pytest.mark.parametrize("later", [waiving(until="2026-01-30"), "{fail_on: high}"])
def test_what_reached_stable_under_a_waiver_blocks_again_without_it(registry, web, found, write, later):
    found.of[2] = found.of[3] = [finding(2)]
    write(waiving())
    registry.run("promote", SECOND, "stable")
    write(later)
    assert "CVE-2099-0002" in registry.run("promote", f"web:{version(3)}", "stable", code=1).err


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        ("{fail_on: severe}", "scan.fail_on"),
        ("{fail_on: high, ignore: [CVE-2099-1]}", "List them in `waive`"),
        ("{waive: [{id: CVE-2099-1, until: 2027-01-01}]}", "scan.waive.0.reason: this key is required"),
        ("{waive: [{id: CVE-2099-1, reason: ' ', until: 2027-01-01}]}", "say why"),
        ("{waive: [{id: CVE-2099-1, reason: why}]}", "scan.waive.0.until: this key is required"),
        (waiving(until="31.01.2027"), "Write it as YYYY-MM-DD"),
        (waiving("'CVE-*'"), "one advisory's id"),
        ("high", "write `scan: {fail_on: high}`"),
        ("true", "write `scan: {fail_on: high}`"),
        ("{fail_on: high, waive: [CVE-2099-1]}", "a waiver has three keys"),
        ("\nfail_on: high", "goes under `scan`"),
    ],
)
def test_a_wrong_scan_is_named(registry, write, scan, words):
    write(scan)
    printed = registry.run("check", "web", code=2)
    assert words in printed.out + printed.err


def test_without_a_database_nothing_is_promoted_but_by_force_and_a_rollback_needs_none(registry, web, found):
    found.database = False
    assert "no vulnerability database" in registry.run("promote", SECOND, "stable", code=3).err
    registry.run("promote", SECOND, "candidate")
    registry.run("promote", SECOND, "stable", "--force", "--reason", "outage")
    assert registry.json("history", "web", "stable")[-1]["forced"]
    registry.run("promote", SECOND, "stable")  # which only mends the parameters
    registry.run("rollback", "web", "stable")
    assert registry.pointer("stable") == "ami-00000001"


def test_a_caller_that_brings_no_scanner_is_refused(registry, web):
    with pytest.raises(BakeryError, match="has not been scanned"):
        promotion.promote(*resolve.at_home(registry.cloud, SECOND), "stable")


def test_in_another_folder_the_last_known_scan_of_the_recipe_holds(project, registry, web, found):
    found.of[2] = found.of[4] = [finding(2)]
    registry.run("promote", SECOND, "stable", code=1)
    baked = documents.manifest()["resolved_recipe"] | {"gate": GATE, "scan": {"fail_on": "high"}}
    registry.add(4, manifest={"resolved_recipe": baked})
    pass_gate(registry, 4)
    (project.dir / "recipes/web.yaml").unlink()
    for number in (2, 4):
        assert "blocked by its scan" in registry.run("promote", f"web:{version(number)}", "stable", code=1).err


def test_in_another_folder_a_scan_that_was_added_after_the_bake_holds(project, registry, web, found):
    """Adding it baked nothing, and only a later image has been screened."""
    found.of[2] = [finding(2)]
    registry.run("promote", f"web:{version(3)}", "stable")
    (project.dir / "recipes/web.yaml").unlink()
    assert "blocked by its scan" in registry.run("promote", SECOND, "stable", code=1).err


def test_in_another_folder_the_scan_that_latest_was_baked_with_holds(project, registry, web, found):
    found.of[2] = [finding(2)]
    baked = documents.manifest()["resolved_recipe"] | {"scan": {"fail_on": "high"}}
    registry.add(4, manifest={"resolved_recipe": baked, "created": "2026-01-02T00:00:00Z"})
    registry.run("promote", f"web:{version(4)}", "latest")
    (project.dir / "recipes/web.yaml").unlink()
    assert "blocked by its scan" in registry.run("promote", SECOND, "stable", code=1).err


def test_in_another_folder_a_scan_that_was_removed_before_the_bake_does_not_hold(project, registry, web, found):
    registry.run("promote", SECOND, "stable")
    registry.add(4, manifest={"created": "2026-02-01T00:00:00Z"})
    pass_gate(registry, 4)
    found.of[4] = [finding(2)]
    (project.dir / "recipes/web.yaml").unlink()
    registry.run("promote", f"web:{version(4)}", "stable")


@pytest.mark.parametrize("command", [("promote", SECOND, "stable"), ("qualify", SECOND, "--if-needed", "--promote")])
def test_a_checkout_without_the_scan_that_blocked_an_image_is_warned(project, registry, web, found, caplog, command):
    found.of[2] = [finding(2)]
    registry.run(*command, code=1)
    project.recipe("web", f"os: debian13\ngate: {GATE}")
    registry.run(*command)
    assert caplog.text.count(f"has no `scan.fail_on`, but one blocked web-{version(2)}") == 1


@pytest.fixture
def unpaid(registry, web, monkeypatch):
    """The second image has no verdict, and its gate raises if it is started."""
    registry.delete(f"images/web/{version(2)}/verdicts.json")

    def run(*_):
        raise BakeryError("Nodes were launched.")

    monkeypatch.setattr(gate_run, "run", run)


def test_a_blocked_image_gets_no_gate_and_no_verdict(registry, found, unpaid):
    found.of[2] = [finding(2)]
    report = registry.json("qualify", SECOND, "--promote", code=1)
    assert (report["verdict"], report["promoted"], report["gates"]["default"]["skipped"]) == ("failed", False, True)
    assert [each["id"] for each in report["scan"]["objections"]] == ["CVE-2099-0002"]
    assert "CVE-2099-0002 (high) in libc6" in registry.run("qualify", SECOND, code=1).out
    result = bakery.qualify(SECOND)
    assert (bool(result), result.bisect, result.gates) == (False, None, {})
    assert f"images/web/{version(2)}/verdicts.json" not in registry.scripted.objects


def test_without_a_database_no_gate_is_paid_for(registry, found, unpaid):
    found.database = False
    assert registry.json("qualify", SECOND, code=3)["verdict"] == "untested"


def test_skip_scan_runs_the_gate_and_cannot_promote(registry, found, unpaid):
    found.of[2] = [finding(2)]
    assert "Nodes were launched" in registry.run("qualify", SECOND, "--skip-scan", code=1).err
    registry.run("qualify", SECOND, "--skip-scan", "--promote", code=2)


@pytest.mark.parametrize("change", ["scan.fail_on=low", "web:scan=null"])
def test_set_cannot_change_the_scan_of_a_qualify(registry, unpaid, change):
    assert "--set cannot change `scan`" in registry.run("qualify", SECOND, "--set", change, code=2).err


def test_a_waived_image_is_qualified_and_each_image_is_scanned_once(registry, web, found, write, caplog):
    found.of[2] = [finding(2)]
    write(waiving())
    registry.run("qualify", SECOND, "--if-needed", "--promote")
    assert "CVE-2099-0002 is waived until 2026-01-31: Not reachable." in caplog.text
    assert (registry.pointer("stable"), found.scanned) == ("ami-00000002", [2, 1])


def test_the_report_and_show_have_the_scan(project, registry, web, found):
    found.of[2] = [finding(2, package="<b>libc6")]
    registry.run("promote", SECOND, "stable", code=1)
    registry.run("report", "--out", "page.html")
    page = (project.dir / "page.html").read_text()
    for words in ("blocked from stable", "<td>&lt;b&gt;libc6</td>", "nvidia-driver", ">not scanned<"):
        assert words in page
    assert "1 finding (1 high), 1 with a fix; not scanned: nvidia-driver" in registry.run("show", SECOND).out
    assert registry.json("show", f"web:{version(3)}")["scan"] is None


@pytest.fixture
def bakes(registry, web, monkeypatch):
    """A build reuses the newest image unless it is forced. These are the reasons of the forced ones."""
    reasons = []

    def build(connect, recipes, options):
        if options.force:
            reasons.append(options.why_forced)
            registry.add(registry.images_added + 1, manifest={"packages": packages()})
            pass_gate(registry, registry.images_added)
        image = resolve.resolve(connect(), f"web:{version(registry.images_added)}")
        return [BuildResult(**vars(image), reused=not options.force, reason=options.why_forced)]

    monkeypatch.setattr(nightly.pipeline, "build", build)
    return reasons


def test_the_night_scans_its_image_and_stable(registry, bakes, found):
    found.of[3] = [finding(2)]
    summary = registry.run(*NIGHT, "--qualify", code=1).out
    assert "| failed, at its scan |" in summary
    assert f"Scan of stable, web-{version(1)}: 1 finding (1 high), 1 with a fix; not scanned: nvidia-driver." in summary
    assert "| CVE-2099-0002 | high | libc6 | 2.41-12 | 2.41-13 | system |" in summary
    assert "stable has fixable findings that are high or worse: CVE-2099-0001" in summary
    assert (registry.pointer("stable"), bakes) == ("ami-00000001", [])


def test_a_night_without_gates_warns_of_what_would_block(registry, bakes, found):
    found.of[3] = [finding(2)]
    assert any("blocked by its scan" in warning for warning in registry.json(*NIGHT)[0]["warnings"])


def test_a_fix_that_appears_causes_one_bake_which_becomes_stable(registry, bakes, found, write):
    write(more="upgrade: security")
    found.of[3] = [finding(1)]
    for _ in range(2):
        registry.run(*NIGHT, "--qualify")
    assert (bakes, registry.pointer("stable")) == (["fixes appeared for CVE-2099-0001"], "ami-00000004")


def test_a_fix_that_the_bake_cannot_get_causes_no_bake_every_night(registry, bakes, found, write):
    write(more="upgrade: security")
    found.of[3] = found.of[4] = [finding(1)]
    assert "did not bring these fixes: CVE-2099-0001" in registry.run(*NIGHT).out
    assert "did not bring these fixes: CVE-2099-0001" in registry.run(*NIGHT).out
    assert len(bakes) == 1
    found.of[4] = [finding(1), finding(2)]
    registry.run(*NIGHT)
    assert bakes[1:] == ["fixes appeared for CVE-2099-0002"]


def test_what_upgrade_would_not_move_causes_no_bake(registry, bakes, found, write):
    write("{}", "upgrade: all")
    registry.add(4, manifest={"packages": packages(system_package("podman", "5", held=True))})
    found.of[4] = [
        finding(1, fixed_in=None),
        finding(2, package="podman"),
        finding(3, package="linux-image-6.12.0-cloud-amd64"),
        finding(4, kind="python", package="urllib3"),
    ]
    registry.run(*NIGHT)
    assert bakes == []


@pytest.mark.parametrize("keys", ["scan: {}", "upgrade: security"])
def test_a_night_that_cannot_scan_what_it_should_exits_3(project, registry, bakes, found, keys):
    project.recipe("web", f"os: debian13\n{keys}")
    found.database = False
    assert "Not scanned: There is no vulnerability database." in registry.run(*NIGHT, code=3).out


def test_a_recipe_that_does_not_ask_is_scanned_only_where_there_is_a_database(
    project, registry, bakes, found, monkeypatch
):
    project.recipe("web")
    assert "Not scanned: The recipe asks for no scan" in registry.run(*NIGHT).out
    assert found.scanned == []

    project.write("db/6/vulnerability.db", "")
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", "db")
    assert registry.json(*NIGHT)[0]["scans"]["stable"]["findings"][0]["id"] == "CVE-2099-0001"
    found.database = False
    assert "Not scanned" in registry.run(*NIGHT).out


def test_an_image_whose_distribution_the_database_lacks_passes_no_threshold(registry, bakes, found, unpaid):
    found.unscanned = [coverage.whole_system("debian13")]
    assert "no advisories for the distribution" in registry.run("promote", f"web:{version(3)}", "stable", code=3).err
    assert registry.json("qualify", SECOND, code=3)["verdict"] == "untested"
    assert "untested, at its scan" in registry.run(*NIGHT, "--qualify", code=3).out
    registry.run("scan", SECOND, "--fail-on", "high", code=3)
    registry.run("scan", SECOND)
    assert registry.pointer("stable") == "ami-00000001"


def in_a_kernel(number, release):
    names = [f"linux-{part}-6.8.0-{release}-aws" for part in ("image", "modules", "tools")]
    return [finding(number, package=name, source="linux-aws") for name in names]


def test_the_summary_and_the_report_have_one_row_for_all_packages_of_a_kernel(project, registry, bakes, found):
    found.of[3] = [each for number in range(2, 24) for each in in_a_kernel(number, 1)]
    summary = registry.run(*NIGHT).out
    assert "| CVE-2099-0021 | high | linux-aws (3 packages) |" in summary
    assert "lists the other 2." in summary
    registry.run("report", "--out", "page.html")
    assert (project.dir / "page.html").read_text().count("<td>CVE-2099-0023</td>") == 1


def test_a_kernels_advisory_is_one_alert_which_outlasts_its_version(registry, web, found):
    found.of[2] = in_a_kernel(2, 1)
    found.of[3] = in_a_kernel(2, 2)
    [before], [after] = (
        registry.json("scan", f"web:{version(number)}", "--format", "sarif")["runs"][0]["results"] for number in (2, 3)
    )
    assert before["partialFingerprints"] == after["partialFingerprints"]
    assert "It is also in linux-modules-6.8.0-2-aws 2.41-12, linux-tools" in after["message"]["text"]


def test_sarif_keeps_to_the_number_of_results_that_github_takes(registry, web, found, monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 2)
    found.of[2] = [finding(number) for number in (1, 2, 3)]
    [run] = registry.json("scan", SECOND, "--format", "sarif")["runs"]
    assert (len(run["results"]), len(run["tool"]["driver"]["rules"])) == (2, 2)
    assert "least severe results are left out" in str(run["invocations"])


def test_the_report_has_the_first_hundred_rows_with_the_fixable_ones_first(project, registry, web, found):
    found.of[2] = [*(finding(number, fixed_in=None) for number in range(1, 102)), finding(102, severity="low")]
    registry.run("scan", SECOND)
    registry.run("report", "--out", "page.html")
    page = (project.dir / "page.html").read_text()
    assert "100 of 102 rows" in page and "102 findings (101 high, 1 low), 1 with a fix" in page
    assert "CVE-2099-0102" in page and "CVE-2099-0100" not in page
