"""A project's catalog.yaml: its own GPUs, instance types and systems, and its corrections of the shipped ones."""

import pytest

from bakery.catalog import tables
from bakery.recipe import base_image, rule_check, variables
from bakery.recipe.load import load
from tests.in_process import run
from tests.own_component import CATALOG

ROCKY = """
systems:
  rocky9:
    release: [rocky, 9]
    packager: dnf
    owner: 012345678901
    pattern: Rocky-9-*.{machine}
    ssh_user: rocky
    glibc: 2.34
    gcc: 11
"""


@pytest.fixture
def for_p9(project):
    project.write("catalog.yaml", CATALOG)
    project.recipe("r", "extends: efa-amzn2023-base\ntargets: [p9.48xlarge]")
    return load("r")


def test_a_new_gpu_decides_the_code_and_the_driver(for_p9):
    described = variables.describing(for_p9)
    assert described["bakery_gencode"] == "-gencode=arch=compute_130,code=sm_130"
    assert described["bakery_gpu_architectures"] == ["sm_130"]
    assert described["nvidia_driver_flavour"] == "open"
    assert described["nvidia_driver_extras"] == ["fabric_manager", "nvlsm"]


def test_the_rules_know_a_new_gpu(for_p9):
    assert [finding.message for finding in rule_check.findings(for_p9)] == ["Driver 580.167.08 is older than the X100."]


def test_the_gate_expects_gpudirect_of_a_new_type_with_nvswitch(for_p9):
    assert tables.load().instance_type("p9.48xlarge").gpudirect


@pytest.mark.parametrize(
    ("name", "row", "column", "value"),
    [
        ("g9.xlarge", "{gpu: l4}", "gpus", 1),
        ("g9.48xlarge", "{gpu: L4, gpus: 8}", "nvswitch", False),
        ("p9.48xlarge", "{gpu: H100, gpus: 8, nvswitch: false}", "gpudirect", False),
        ("c99g.large", "{}", "arch", "arm64"),
        ("c99.large", "{arch: arm64}", "arch", "arm64"),
        ("c99.large", "{}", "efas", 0),
        ("p5.48xlarge", "{efas: 16}", "efas", 16),
        ("p5.48xlarge", "{efas: 16}", "gpus", 8),
        ("p5.48xlarge", "{efas: 16}", "min_plugin", "1.7.2"),
        ("p2.xlarge", "{gpu: M60}", "unsupported", None),
    ],
)
def test_a_row_needs_only_the_columns_that_differ(project, name, row, column, value):
    project.write("catalog.yaml", f"instance_types: {{{name}: {row}}}")
    assert getattr(tables.load().instance_type(name), column) == value


def test_a_familys_row_corrects_its_known_types_alone(project):
    project.write("catalog.yaml", "instance_types: {p5.*: {min_plugin: 1.20}}")
    assert tables.load().instance_type("p5.4xlarge").min_plugin == "1.20"
    assert tables.load().instance_type("p5.3xlarge") is None


def test_a_corrected_gpu_reaches_the_shipped_types_and_keeps_its_other_columns(project):
    project.write("catalog.yaml", "gpus: {h100: {min_cuda: 12.10}}")
    expected = tables.shipped().gpus["H100"].model_copy(update={"min_cuda": "12.10"})
    assert tables.load().instance_type("p5.48xlarge").gpu == expected


def test_a_new_gpu_is_found_for_the_types_that_ec2_describes_with_it(project):
    project.write("catalog.yaml", "gpus: {K80: {capability: 37}}")
    assert tables.load().instance_type("p2.16xlarge").gpus == 16


def test_a_new_system_gets_its_package_manager_and_its_own_images(project):
    project.write("catalog.yaml", ROCKY)
    project.recipe("r", "os: rocky9\narch: arm64")
    assert variables.describing(load("r"))["bakery_packager"] == "dnf"
    assert base_image.request(load("r")) == "the newest arm64 image of 012345678901 named Rocky-9-*.aarch64"


def test_the_rules_go_by_a_systems_columns(project):
    project.write("catalog.yaml", "systems: {ubuntu2404: {distro_efa: true}}")
    project.recipe("r", "os: ubuntu2404\ncomponents: {efa: {source: distro}}")
    assert rule_check.findings(load("r")) == []


@pytest.mark.parametrize("text", ["", "# nothing yet", "gpus:\nsystems:"])
def test_a_catalog_without_rows_changes_nothing(project, text):
    project.write("catalog.yaml", text)
    assert tables.load().gpus == tables.shipped().gpus


def test_a_catalog_with_a_byte_order_mark_and_crlf_reads_as_the_clean_one(project):
    path = project.write("catalog.yaml", CATALOG)
    clean = tables.load()
    path.write_bytes(CATALOG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert tables.load() == clean


def test_another_folder_does_not_have_the_rows(project, for_p9, monkeypatch):
    monkeypatch.chdir(project.home)
    assert tables.load().instance_type("p9.48xlarge") is None


MISTAKES = {
    "bad YAML": ("gpus:\n  X100: {capability: 130\nsystems: {}", 3, "expected ','"),
    "no map": ("- gpus", 1, "expected a map"),
    "unknown section": ("gpus: {}\ninstance_type: {}", 2, "Did you mean 'instance_types'?"),
    "section is a list": ("gpus: [X100]", 1, "expected a map"),
    "row is no map": ("gpus:\n  X100: 130", 2, "expected a map"),
    "unknown column": ("gpus:\n  X100:\n    capability: 130\n    min_drivr: 610", 4, "Did you mean 'min_driver'?"),
    "missing column": ("gpus:\n  X100: {drivers: [open]}", 2, "gpus.X100.capability: this key is required"),
    "capability with a dot": ("gpus:\n  X100: {capability: 13.0}", 2, "without its dot"),
    "unknown driver": ("gpus:\n  H100: {drivers: [closed]}", 2, "'open' or 'proprietary'"),
    "no version": ("gpus:\n  H100: {min_cuda: latest}", 2, "not a version"),
    "unknown GPU": ("instance_types:\n  p9.48xlarge:\n    gpu: H1000", 3, "there is no GPU 'H1000'"),
    "GPUs of no kind": ("instance_types:\n  p9.48xlarge: {gpus: 8}", 2, "name their kind"),
    "no GPUs of a kind": ("instance_types:\n  p9.48xlarge: {gpu: H100, gpus: 0}", 2, "at least 1"),
    "wrong type": ("instance_types:\n  p9.48xlarge: {efas: many}", 2, "a whole number"),
    "family of no type": ("instance_types:\n  p55.*: {efas: 1}", 2, "no known type is of that family"),
    "capability as nvcc names it": ("gpus:\n  X100: {capability: sm_130}", 2, "as a number"),
    "no drivers": ("gpus:\n  H100: {drivers: []}", 2, "at least one item"),
    "no day": ("systems:\n  debian13: {support_ended: soon}", 2, "not a day"),
    "no instance type": ("instance_types:\n  p9: {efas: 1}", 2, "not an instance type"),
    "part of a new system": ("systems:\n  rocky9: {packager: dnf}", 2, "systems.rocky9.ssh_user: this key is required"),
    "unknown packager": ("systems:\n  debian13: {packager: zypper}", 2, "'apt', 'dnf' or 'yum'"),
    "unknown placeholder": ("systems:\n  debian13: {pattern: 'x-{cpu}'}", 2, "placeholder"),
}


@pytest.mark.parametrize(("text", "line", "cause"), MISTAKES.values(), ids=MISTAKES)
def test_check_gives_the_line_and_cause_of_a_mistake(project, text, line, cause):
    project.write("catalog.yaml", text)
    project.recipe("r")
    report = run("check", "r", code=2).stdout
    assert f"catalog.yaml:{line}: " in report
    assert cause in report


def test_a_catalog_with_the_other_ending_is_named_in_a_warning(project):
    project.write("catalog.yml", "gpus: {}")
    project.recipe("r")
    assert "catalog.yml is not read" in run("check", "r").stdout


def test_a_finding_that_may_come_from_the_catalog_says_so(project):
    project.write("catalog.yaml", "gpus: {H100: {min_driver: '999'}}")
    project.recipe("r", "os: debian13\ntargets: [p5.48xlarge]\ncomponents: {nvidia_driver: {version: 580.167.08}}")
    assert "; for p5.48xlarge, your catalog.yaml" in run("check", "r", code=2).stdout
