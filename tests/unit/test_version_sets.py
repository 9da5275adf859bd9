"""Whole sets of versions from outside: those that AWS publishes, and those that users reported as broken."""

import json

import pytest

from bakery.catalog import tables
from bakery.recipe import rule_check
from bakery.recipe.load import load

P4_P5 = "p4d.24xlarge p5.48xlarge"
GB200 = "p6e-gb200.36xlarge"
GB200_GB300 = "p6e-gb200.36xlarge p6e-gb300.36xlarge"


def findings(project, system, targets, versions, **more):
    """`versions` is NAME=VERSION words. `bundled` is the installer's plugin, and `torch` goes into an env."""
    components = {}
    for name, version in (word.split("=") for word in versions.split()):
        if name == "bundled":
            components["aws_ofi_nccl"] = {"source": "installer", "version": version or None}
        elif name == "torch":
            components["conda"] = {"envs": {"e": {"pip": [f"torch=={version}"]}}}
        elif name == "nccl":
            components["nccl"] = {"source": "source", "version": version}
        else:
            components[name] = {"version": version}
    names = targets.split()
    arch = tables.shipped().arch_of(names[0])
    recipe = {"os": system, "arch": arch, "targets": names, "components": components, **more}
    project.recipe("r", json.dumps(recipe))
    return {(f.rule, f.severity) for f in rule_check.findings(load("r")) if f.rule != "os-support"}


# (system, targets, versions, the rules that may warn). A Deep Learning AMI's notes name no NCCL, so where its plugin is
# compared, NCCL is the newest that the plugin's own notes name.
PUBLISHED = {
    "Deep Learning Base AMI 71.6": (
        "amzn2",
        "p3dn.24xlarge",
        "nvidia_driver=570.195.03 cuda=12.1 gdrcopy=2.4.1 efa=1.45.0 bundled=1.17.2 nccl=2.28.7",
        [],
    ),
    "Deep Learning AMI 20260519, Amazon Linux 2": (
        "amzn2",
        "g5g.16xlarge",
        "nvidia_driver=570.211.01 cuda=12.1",
        ["target-efa"],
    ),
    "Deep Learning AMI 20251031, Ubuntu 22.04": (
        "ubuntu2204",
        GB200,
        "nvidia_driver=580.95.05 cuda=12.9 gdrcopy=2.5 efa=1.43.3 bundled=1.16.3 nccl=2.27.7",
        ["module-kernel", "gdrcopy-cuda"],
    ),
    "Deep Learning AMI 20260911, Ubuntu 22.04": (
        "ubuntu2204",
        GB200,
        "nvidia_driver=595.91.07 cuda=13.2 gdrcopy=2.5.2 efa=1.47.0 bundled=1.18.0 nccl=2.29.2",
        [],
    ),
    "Deep Learning AMI 20260915, Ubuntu 22.04": (
        "ubuntu2204",
        GB200,
        "nvidia_driver=595.91.07 cuda=13.2 gdrcopy=2.5.2 efa=1.50.0 bundled=1.21.1 nccl=2.31.2",
        [],
    ),
    "Deep Learning AMI 20251230, Amazon Linux 2023": (
        "amzn2023",
        GB200_GB300,
        "nvidia_driver=580.105.08 cuda=13.0 gdrcopy=2.5.1 efa=1.45.1 bundled=1.17.2 nccl=2.28.7",
        [],
    ),
    "Deep Learning AMI 20260428, Ubuntu 24.04": (
        "ubuntu2404",
        GB200_GB300,
        "nvidia_driver=595.58.03 cuda=13.2 efa=1.47.0 bundled=1.18.0 nccl=2.29.2",
        ["module-kernel"],
    ),
    "Deep Learning AMI 20261006, Ubuntu 24.04": (
        "ubuntu2404",
        GB200_GB300,
        "nvidia_driver=595.91.07 cuda=13.2 efa=1.50.0 bundled=1.21.1 nccl=2.31.2",
        [],
    ),
    "Deep Learning AMI's least for p6-b200": (
        "ubuntu2204",
        "p6-b200.48xlarge",
        "nvidia_driver=570.133.20 cuda=12.8 efa=1.41.0 aws_ofi_nccl=1.15.0 nccl=2.26.6",
        ["module-kernel"],
    ),
    "Deep Learning AMI's least for p6-b300": (
        "amzn2023",
        "p6-b300.48xlarge",
        "nvidia_driver=580.105.08 cuda=13.0 efa=1.44.0 bundled=1.17.1 nccl=2.28.3",
        [],
    ),
    **{
        f"EC2 User Guide on EFA and NCCL, {system}": (
            system,
            P4_P5,
            "nvidia_driver=580.167.08 cuda=13.0 gdrcopy=2.5.2 efa=1.50.0 bundled=1.21.1 nccl=2.30.4",
            [],
        )
        for system in ("amzn2023", "ubuntu2204", "ubuntu2404", "debian12")
    },
    # A container has no driver, so these two have the EC2 User Guide's.
    "deep-learning-containers, PyTorch 2.11": (
        "amzn2023",
        P4_P5,
        "nvidia_driver=580.167.08 cuda=13.0.2 gdrcopy=2.4.4 efa=1.49.0 torch=2.11.0",
        ["gdrcopy-cuda"],
    ),
    "awsome-distributed-ai, nccl-tests": (
        "ubuntu2204",
        f"{P4_P5} p6-b200.48xlarge p6-b300.48xlarge",
        "nvidia_driver=580.167.08 cuda=13.0.2 gdrcopy=2.5.2 efa=1.48.0 nccl=2.30.4 nccl_tests=2.18.3",
        ["efa-nccl"],
    ),
    "ParallelCluster 3.8.0": ("amzn2", P4_P5, "nvidia_driver=535.129.03 cuda=12.2.2 gdrcopy=2.4 efa=1.29.1", []),
    "ParallelCluster 3.9.0": (
        "ubuntu2204",
        P4_P5,
        "nvidia_driver=535.154.05 cuda=12.2.2 gdrcopy=2.4 efa=1.30.0",
        ["module-kernel"],
    ),
    "ParallelCluster 3.14.2": ("amzn2", P4_P5, "nvidia_driver=570.172.08 efa=1.44.0", []),
    "ParallelCluster 3.14.2, as upgraded": ("ubuntu2404", P4_P5, "nvidia_driver=580.126.20 efa=1.49.0", []),
    # EKS names only the branch.
    "EKS for G7": ("amzn2023", "g7.48xlarge", "nvidia_driver=595.91.07 efa=1.50.0", []),
}


@pytest.mark.parametrize("source", PUBLISHED)
def test_a_set_that_aws_publishes_is_accepted(project, source):
    *recipe, warnings = PUBLISHED[source]
    assert findings(project, *recipe) == {(rule, "warning") for rule in warnings}


def test_a_published_set_that_needs_an_older_kernel_is_accepted_only_on_a_base_of_ones_own(project):
    """The Deep Learning AMI 20251205 had kernel 6.14."""
    recipe = "ubuntu2404", GB200, "nvidia_driver=580.105.08 cuda=13.0 gdrcopy=2.5.1 efa=1.45.1"
    assert ("module-kernel", "error") in findings(project, *recipe)
    assert findings(project, *recipe, base={"ami": "ami-0123456789abcdef0"}) == {("module-kernel", "warning")}


@pytest.mark.parametrize(
    ("targets", "versions"),
    [
        (P4_P5, "nvidia_driver=580.167.08 gdrcopy=2.5.1 cuda=12.9 efa=1.47.0 nccl=2.29.3"),
        ("g7e.8xlarge", "nvidia_driver=580.167.08 cuda=12.9 efa=1.47.0 nccl=2.29.2"),
        (GB200, "nvidia_driver=595.91.07 gdrcopy=2.5.2 cuda=13.2 efa=1.50.0 nccl=2.29.7"),
    ],
)
def test_a_working_set_with_nccl_tests_has_no_finding(project, targets, versions):
    assert findings(project, "ubuntu2204", targets, f"{versions} bundled= nccl_tests=2.17.9") == set()


# (system, targets, versions, the finding)
BROKEN = {
    "aws/aws-ofi-nccl#584": (
        "amzn2023",
        P4_P5,
        "cuda=12.2 efa=1.28.0 nccl=2.19.3 aws_ofi_nccl=1.7.4",
        ("efa-nccl", "error"),
    ),
    "aws/aws-ofi-nccl#584, through torch": (
        "amzn2023",
        P4_P5,
        "cuda=12.2 efa=1.28.0 nccl=2.18.5 aws_ofi_nccl=1.7.4 torch=2.4.1",
        ("env-nccl", "error"),
    ),
    "awslabs/awsome-distributed-ai#466": (
        "amzn2",
        P4_P5,
        "nvidia_driver=550.90.07 cuda=12.4 efa=1.35.0 nccl=2.23.4 aws_ofi_nccl=1.12.0",
        ("plugin-faults", "error"),
    ),
    "NCCL before Blackwell": (
        "amzn2023",
        "p6-b200.48xlarge",
        "nvidia_driver=570.195.03 gdrcopy=2.5.1 cuda=12.8 efa=1.47.0 nccl=2.21.5 bundled= nccl_tests=2.17.9",
        ("gpu-nccl", "error"),
    ),
    "plugin before p6-b200": (
        "amzn2023",
        "p6-b200.48xlarge",
        "nvidia_driver=570.195.03 gdrcopy=2.5.1 cuda=12.8 efa=1.42.0 nccl=2.26.2 aws_ofi_nccl=1.14.2",
        ("target-plugin", "warning"),
    ),
    "the installer's plugin before p6-b200": (
        "amzn2023",
        "p6-b200.48xlarge",
        "nvidia_driver=570.195.03 cuda=12.8 efa=1.41.0 nccl=2.26.2 bundled=",
        ("target-plugin", "warning"),
    ),
    "plugin before p5en": (
        "amzn2",
        "p5en.48xlarge",
        "nvidia_driver=550.90.07 cuda=12.4 efa=1.32.0 nccl=2.21.5 aws_ofi_nccl=1.9.2",
        ("target-plugin", "warning"),
    ),
    "driver before g7": ("amzn2023", "g7.48xlarge", "nvidia_driver=580.167.08 efa=1.50.0", ("gpu-driver", "error")),
}


@pytest.mark.parametrize("source", BROKEN)
def test_a_broken_set_is_found(project, source):
    *recipe, finding = BROKEN[source]
    assert finding in findings(project, *recipe)


@pytest.mark.parametrize(
    "versions",
    [
        "efa=1.28.0 nccl=2.18.5 aws_ofi_nccl=1.7.4",
        "efa=1.29.0 nccl=2.19.3 aws_ofi_nccl=1.7.4",
        "efa=1.34.0 nccl=2.23.4 aws_ofi_nccl=1.12.0",
        "efa=1.35.0 nccl=2.23.4 aws_ofi_nccl=1.12.1",
        "efa=1.37.0 nccl=2.23.4 aws_ofi_nccl=1.13.2",
    ],
)
def test_the_nearest_working_set_has_no_finding(project, versions):
    assert findings(project, "amzn2", P4_P5, f"cuda=12.4 {versions}") == set()
