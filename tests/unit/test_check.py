import json

import pytest

from bakery.checks import load as checks
from bakery.recipe import check, merge
from bakery.recipe.load import load
from bakery.recipe.rules import RULES

# (rule, severity, recipe, overrides); `B.` stands for the parent's components.
CASES = [
    ("os-support", "warning", "efa-amzn2", ""),
    ("architecture", "error", "efa-amzn2023", "builder.instance_type=c7g.large"),
    ("architecture", "error", "efa-amzn2023-arm64", "targets=[c5n.18xlarge]"),
    ("target-efa", "error", "efa-amzn2023-base", "targets=[g5.xlarge]"),
    ("target-efa", "error", "efa-amzn2023-base", "targets=[t3.micro]"),
    ("target-efa", "warning", "efa-amzn2023-base", "targets=[p9.48xlarge]"),
    ("requires", "error", "efa-amzn2023", "B.cuda=null"),
    ("requires", "error", "efa-amzn2023", "targets=[]"),
    ("driver-cuda", "error", "efa-ubuntu2204", "B.nvidia_driver.version=570.195.03"),
    ("gpu-cuda", "error", "efa-amzn2023-base", "targets=[p3dn.24xlarge]"),
    ("gpu-cuda", "error", "efa-amzn2023-base", "targets=[p6-b300.48xlarge] components.cuda.version=12.8"),
    ("gpu-driver", "error", "efa-amzn2", "B.nvidia_driver.version=595.91.07"),
    ("driver-flavour", "error", "efa-amzn2023", "B.nvidia_driver.flavour=proprietary"),
    ("driver-flavour", "error", "efa-amzn2", "targets=[p4d.24xlarge]"),
    ("mixed-targets", "error", "efa-amzn2-base", "targets=[p3dn.24xlarge,p5.48xlarge]"),
    ("module-kernel", "error", "efa-ubuntu2404", "B.gdrcopy.version=2.5.1"),
    ("gdrcopy-cuda", "error", "efa-amzn2023", "B.gdrcopy.version=2.4.1"),
    ("cuda-glibc", "error", "efa-amzn2", "B.cuda.version=12.8"),
    ("cuda-glibc", "error", "efa-debian13", "B.cuda.version=12.9"),
    ("cuda-gcc", "error", "efa-ubuntu2404", "B.cuda.version=12.3"),
    ("nccl-cuda", "error", "efa-debian13", "components.nccl.version=2.26.5"),
    ("nccl-runtime", "error", "efa-ubuntu2204", "components.nccl.source=conda-forge"),
    ("efa-os", "error", "efa-amzn2", "B.efa.version=1.50.0"),
    ("efa-os", "error", "efa-ubuntu2204-base", "components.efa.source=distro"),
    ("efa-os", "warning", "efa-debian13-base", "components.efa_driver=null"),
    ("efa-gpudirect", "error", "efa-amzn2023", "B.efa.version=1.43.0"),
    ("efa-nccl", "error", "efa-amzn2023", "B.efa.version=1.34.0"),
    ("efa-nccl", "error", "efa-amzn2023", "components.nccl.version=2.16.5"),
    ("efa-nccl", "warning", "efa-amzn2023", "B.efa.version=1.45.0"),
    ("efa-nccl", "warning", "efa-debian13", "components.aws_ofi_nccl=null"),
    ("plugin-nccl", "error", "efa-amzn2", "components.nccl.version=2.16.5"),
    ("plugin-nccl", "warning", "efa-debian13", "components.aws_ofi_nccl.version=1.17.3"),
    ("plugin-libfabric", "error", "efa-amzn2", "B.efa.version=1.34.0"),
    ("plugin-compiler", "error", "efa-amzn2", "components.aws_ofi_nccl.version=1.21.1"),
    ("plugin-compiler", "error", "efa-debian13", "components.aws_ofi_nccl.version=1.16.3"),
    ("unknown-version", "warning", "efa-amzn2023", "components.nccl.version=2.40.1"),
]


def found(recipe, overrides=""):
    sets = overrides.replace("B.", f"{recipe}-base:components.").split()
    return {(finding.rule, finding.severity) for finding in check.findings(load(recipe, sets))}


@pytest.mark.parametrize(("rule", "severity", "recipe", "overrides"), CASES)
def test_a_bad_set_is_found(project, rule, severity, recipe, overrides):
    assert (rule, severity) in found(recipe, overrides)


def test_every_rule_has_a_case():
    assert {rule.name for rule in RULES} == {case[0] for case in CASES}


def test_the_shipped_recipes_have_no_finding_but_amazon_linux_2s_age(project):
    results = {row["recipe"]: [f["rule"] for f in row["findings"]] for row in project.json("check", "--all")}
    assert results == {name: ["os-support"] * (load(name).system.name == "amzn2") for name in merge.available()}


def test_a_child_may_not_add_the_driver_after_efa(project):
    project.recipe("p", "os: ubuntu2204\ncomponents: {efa: {version: 1.50.0}}")
    project.recipe("c", "base: {recipe: p}\ncomponents: {nvidia_driver: {version: 580.167.08}}")
    assert ("efa-gpudirect", "error") in found("c")


def test_all_findings_come_at_once_with_source_and_fix_and_one_can_be_waived(project):
    project.recipe("bad", "extends: efa-amzn2-base\ncomponents: {cuda: {version: '13.0'}}\nwaive: [gdrcopy-cuda]")
    project.recipe("unreadable", "os: [")
    bad, unreadable = json.loads(project.run("check", "--all", "--json", code=2).stdout)
    severities = {finding["rule"]: finding["severity"] for finding in bad["findings"]}
    assert [rule for rule in severities if severities[rule] == "error"] == ["driver-cuda", "gpu-cuda", "cuda-glibc"]
    assert severities["gdrcopy-cuda"] == "waived"
    assert all(finding["source"] and finding["fix"] for finding in bad["findings"])
    assert unreadable["findings"][0]["rule"] == "recipe"


@pytest.mark.parametrize("command", ["plan", "build"])
def test_plan_and_build_refuse_before_they_need_credentials(project, command):
    error = project.run(command, "efa-amzn2-base", "--set", "components.efa.version=1.51.0", code=2).stderr
    assert "[efa-os]" in error and "nothing was launched" in error


def test_a_misspelt_waiver_is_an_error(project):
    assert ("waive", "error") in found("efa-amzn2", "waive=[os-suport]")


def test_the_boot_checks_of_every_shipped_recipe_load(project):
    assert all(len(checks.of(load(name))) > 10 for name in merge.available())
