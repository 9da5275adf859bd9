"""`doctor`'s view of an account. Instance types are those that moto recorded from AWS."""

import shutil

import pytest
from botocore.awsrequest import AWSResponse
from moto import mock_aws

from bakery import aws
from bakery.core import settings
from bakery.core.errors import BakeryError
from bakery.project import doctor, init, quotas, readiness
from tests.project import ROOT


@pytest.fixture(scope="module")
def account():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        with mock_aws():
            yield aws.connect(settings.load(region="us-east-1"))


@pytest.fixture
def answers(account):
    """Error codes by EC2 action. Any other dry run would have succeeded."""
    codes = {}

    def answer(model, params, **_):
        if "DryRun" not in params["body"]:
            return None
        error = {"Code": codes.get(model.name, "DryRunOperation"), "Message": "AWS's own words."}
        return AWSResponse("", 400, {}, None), {"Error": error}

    account.ec2.meta.events.register("before-call.ec2", answer)
    yield codes
    account.ec2.meta.events.unregister("before-call.ec2", answer)


def test_dry_runs_that_would_have_succeeded_pass(account, answers):
    assert readiness.permissions(account) == "7 actions tried, none denied"


@pytest.mark.parametrize("action", ["RunInstances", "CreateSecurityGroup", "ImportKeyPair"])
@pytest.mark.parametrize("code", ["Blocked", "PendingVerification", "OptInRequired", "InvalidParameterCombination"])
def test_a_dry_run_that_is_refused_for_any_reason_is_shown(account, answers, action, code):
    answers[action] = code
    with pytest.raises(BakeryError) as raised:
        readiness.permissions(account)
    assert raised.value.message == f"AWS refused ec2:{action}: {code}: AWS's own words."


def test_an_action_that_is_denied_points_to_the_policies(account, answers):
    answers["RunInstances"] = "UnauthorizedOperation"
    with pytest.raises(BakeryError) as raised:
        readiness.permissions(account)
    assert raised.value.message == "The caller may not: ec2:RunInstances."
    assert "aws/account.yaml" in raised.value.remedy


def needed(account):
    return {need.quota.unit: need.amount for need in quotas.needs(account)}


def amounts(standard, p, addresses):
    return {"on-demand standard vCPUs": standard, "on-demand P vCPUs": p, "Elastic IPs": addresses}


def three_families(project, limit):
    """Three root recipes with gates, one of them with a child, and a nightly workflow with this limit."""
    for name, node in (("a", "p4d.24xlarge"), ("b", "p4d.24xlarge"), ("c", "p5.48xlarge")):
        project.recipe(name, f"os: debian13\ngate: {{instance_type: {node}}}")
    project.recipe("child", "base: {recipe: c}\ngate: {instance_type: p4d.24xlarge}")
    workflow = (ROOT / quotas.NIGHTLY).read_text()
    assert "max-parallel: 1\n" in workflow
    project.write(quotas.NIGHTLY, workflow.replace("max-parallel: 1\n", f"{limit}\n"))


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("max-parallel: 1", amounts(32, 2 * 192, 2)),
        ("max-parallel: 2", amounts(64, 2 * 192 + 2 * 96, 4)),
        ("max-parallel: 9", amounts(96, 2 * 192 + 4 * 96, 6)),
        ("", amounts(96, 2 * 192 + 4 * 96, 6)),
    ],
)
def test_quotas_cover_the_largest_jobs_that_the_nightly_runs_at_once(project, account, limit, expected):
    three_families(project, limit)
    assert needed(account) == expected


def test_quotas_cover_the_largest_of_a_recipes_gates(project, account):
    project.recipe("a", "os: debian13\ngate: {instance_type: p4d.24xlarge}\ngates: {p5: {instance_type: p5.48xlarge}}")
    assert needed(account) == amounts(32, 2 * 192, 2)


def test_outside_a_project_the_quotas_are_for_one_default_bake_and_gate(project, account):
    assert needed(account) == amounts(32, 192, 2)


def test_the_first_recipes_gate_counts_against_the_standard_quota(project, account):
    init.create_project(project.dir, "team", None, "git+https://example.invalid/bakery")
    assert needed(account) == amounts(2 * 36, 192, 2)


def test_the_shipped_nightly_fits_a_new_accounts_five_addresses(project, account):
    shutil.copytree(ROOT / "recipes", project.dir / "recipes")
    project.write(quotas.NIGHTLY, (ROOT / quotas.NIGHTLY).read_text())
    assert needed(account) == amounts(2 * 64, 192, 2)  # the Arm recipe's gate has two c7gn.16xlarge


def test_spot_builders_and_other_families_have_their_own_quotas(project, account):
    project.recipe("a", "os: debian13\nbuilder: {spot: true}\ngate: {instance_type: g5.12xlarge, nodes: 3}")
    assert needed(account) == amounts(32, 192, 2) | {"spot standard vCPUs": 32, "on-demand G and VT vCPUs": 3 * 48}


def test_a_recipe_that_does_not_load_adds_no_need(project, account):
    project.recipe("unreadable", "os: [")
    assert needed(account) == amounts(32, 192, 2)


UNIFIED_CGROUPS = "cgroup2 /sys/fs/cgroup cgroup2 rw,nosuid,nodev,noexec,relatime 0 0\n"


def test_a_host_without_systemds_v1_hierarchy_is_told_how_to_mount_it():
    diagnosis = doctor.cgroup_v1(UNIFIED_CGROUPS)
    assert diagnosis.status == "warning"
    assert "-o none,name=systemd,xattr" in diagnosis.fix


def test_a_host_with_systemds_v1_hierarchy_is_ok():
    mounts = f"{UNIFIED_CGROUPS}cgroup /sys/fs/cgroup/systemd cgroup rw,xattr,name=systemd 0 0\n"
    assert doctor.cgroup_v1(mounts).status == "ok"
