"""The table of instance types, against botocore's list and moto's recording of EC2."""

from dataclasses import replace

import botocore.session
import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES as RECORDED

from bakery.catalog import tables
from bakery.recipe import rule_check
from bakery.recipe.load import load

TYPES = {name: tables.shipped().instance_type(name) for name in tables.shipped().instance_type_names()}
UPDATE = "Run scripts/instance_types.py."
# EC2's names for accelerated families start with these.
ACCELERATED = ("p", "g", "cg", "dl", "f", "inf", "trn", "vt")


def test_every_type_that_botocore_lists_is_known():
    listed = botocore.session.get_session().get_service_model("ec2").shape_for("InstanceType").enum
    assert set(listed) - TYPES.keys() == set(), UPDATE


def test_architectures_efa_devices_and_gpus_are_those_that_ec2_describes():
    for name, described in RECORDED.items():
        kind = TYPES[name]
        architectures = [arch.removesuffix("_mac") for arch in described["ProcessorInfo"]["SupportedArchitectures"]]
        gpus = described.get("GpuInfo", {}).get("Gpus", [])
        assert kind.arch in architectures, name
        assert bool(kind.efas) == described["NetworkInfo"]["EfaSupported"], name
        assert kind.efas == described["NetworkInfo"].get("EfaInfo", {}).get("MaximumEfaInterfaces", 0), name
        assert kind.gpus == sum(gpu["Count"] for gpu in gpus if gpu["Manufacturer"] == "NVIDIA"), name


def test_just_the_accelerated_families_have_a_gpu_or_an_unsupported_accelerator():
    for name, kind in TYPES.items():
        assert bool(kind.gpu or kind.unsupported) == name.startswith(ACCELERATED), name


@pytest.mark.parametrize(
    ("name", "accelerator"),
    [
        ("trn2u.48xlarge", "Trainium"),
        ("trn3.48xlarge", "Trainium3"),
        ("inf1.24xlarge", "Inferentia"),
        ("dl1.24xlarge", "Gaudi"),
        ("dl2q.24xlarge", "Qualcomm"),
        ("g4ad.16xlarge", "AMD"),
        ("f2.48xlarge", "Xilinx"),
        ("g6f.4xlarge", "fractional"),
        ("p2.16xlarge", "K80"),
    ],
)
def test_an_unsupported_accelerator_is_named(project, name, accelerator):
    project.recipe("r", f"os: amzn2023\ntargets: [{name}]")
    [message] = [f.message for f in rule_check.findings(load("r")) if f.rule == "target-accelerator"]
    assert "does not support" in message and accelerator in message


def test_just_the_types_without_efa_are_said_to_have_none(project):
    project.recipe("r", "os: amzn2023\ncomponents: {efa: {version: 1.50.0}}")
    recipe = load("r")
    recipe = replace(recipe, target=tables.shipped().target("amzn2023", "x86_64", RECORDED))
    said = {f.message.partition(" has no EFA device")[0] for f in rule_check.findings(recipe) if f.rule == "target-efa"}
    assert said == {name for name, described in RECORDED.items() if not described["NetworkInfo"]["EfaSupported"]}


@pytest.mark.parametrize(
    ("name", "architecture", "extras"),
    [
        ("g7e.48xlarge", "sm_120", []),
        ("gr6.8xlarge", "sm_89", []),
        ("p6e-gb200.36xlarge", "sm_100", []),
        ("p7-rubin.48xlarge", "sm_107", ["fabric_manager", "nvlsm"]),
    ],
)
def test_a_gpu_gets_its_own_code_and_a_fabric_manager_only_where_it_runs_one(project, name, architecture, extras):
    recipe = load("efa-amzn2023-base", [f"targets=[{name}]"])
    assert recipe.target.gencode.endswith(f"code={architecture}")
    assert recipe.components.nvidia_driver.extras(recipe.target) == extras


def test_gpudirect_is_expected_only_where_the_plugin_requires_it():
    assert {name for name, kind in TYPES.items() if kind.gpudirect} == {
        "p4d.24xlarge",
        "p4de.24xlarge",
        "p5.48xlarge",
        "p5e.48xlarge",
        "p5en.48xlarge",
        "p6-b200.48xlarge",
        "p6-b300.48xlarge",
        "p7-rubin.48xlarge",
    }


def test_every_row_beside_the_table_is_of_a_known_type_or_family():
    known = {*TYPES, *(f"{name.partition('.')[0]}.*" for name in TYPES)}
    [rows] = tables.shipped().type_rows
    assert rows.keys() - known == set()
