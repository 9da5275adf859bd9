"""The nightly workflow's own steps, the policies, `doctor` and prices."""

import json
import re
import subprocess

import pytest
from ruamel.yaml import YAML

from tests import policy
from tests.project import publish_base
from tests.proxy import Proxy

RECIPE = """
os: debian13
gate: {suite: iperf3, bandwidth: 20mbit, seconds: 1, repeats: 1, max_regression: 0.99}
"""


class Runner:
    """Stands in for GitHub: runs a job's `run:` steps with their `env`, and refuses an expression it does not know."""

    def __init__(self, project, workflow):
        self.project, self.jobs = project, YAML(typ="safe").load(project.dir / workflow)["jobs"]

    def job(self, name, context):
        def expand(value):
            return re.sub(r"\$\{\{ (.+?) \}\}", lambda found: context[found[1].partition(" || ")[0]], str(value))

        files = {key: self.project.home / key for key in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for path in files.values():
            path.write_text("")
        job, failed = self.jobs[name], False
        for step in job["steps"]:
            # The install has a test of its own, and the local cloud's variables replace the login.
            if "run" in step and step["name"] != "Install bakery" and (not failed or step.get("if") == "always()"):
                own = {key: expand(value) for key, value in (job.get("env", {}) | step.get("env", {})).items()}
                env = self.project.env | self.project.variables() | {"BAKERY_LOCAL": "0"} | files | own
                failed |= bool(
                    subprocess.run(["bash", "-e", "-c", step["run"]], cwd=self.project.dir, env=env).returncode
                )
        return failed, *(path.read_text() for path in files.values())

    def night(self, recipe=""):
        _, output, _ = self.job("matrix", {"inputs.recipe": recipe})
        context = {
            "github.run_id": "7",
            "github.run_attempt": "1",
            "vars.BAKERY_GPU_SPEND": "true",
            "secrets.WANDB_API_KEY": "",
        }
        jobs = json.loads(output.removeprefix("jobs="))
        ran = {job["name"]: self.job("bake", context | {f"matrix.job.{k}": v for k, v in job.items()}) for job in jobs}
        return {name: (failed, summary) for name, (failed, _, summary) in ran.items()}


def test_four_nights(cloud):
    cloud.run("init", "--name", "team")
    cloud.recipe("team", RECIPE, shell="/var/tmp/bakery/bin/packages install iperf3")
    cloud.recipe("broken", "base: {recipe: team}\ncomponents: {nccl: {version: 2.29.3}}")
    cloud.write("bakery.toml", 'publish_regions = ["us-west-2"]')
    runner = Runner(cloud, ".github/workflows/nightly.yml")

    def stable(*options):
        return cloud.json("resolve", "team:stable", *options)["version"]

    [(failed, summary)] = runner.night().values()
    first = stable()
    assert failed and "| broken | failed |" in summary and "nccl needs cuda" in summary
    assert re.search(
        rf"\| team \| team-{first} \(ami-\w+\) \| it has no image yet \| passed, and stable \| \d\w+ \| unknown \|",
        summary,
    )
    assert stable("--region", "us-west-2") == first

    launched = len(cloud.instances())
    [(failed, summary)] = runner.night("team").values()
    assert not failed and "nothing changed" in summary and len(cloud.instances()) == launched

    publish_base(cloud, "debian-13-amd64-20261227")
    [(failed, summary)] = runner.night("team").values()
    assert (
        not failed
        and "base image" in summary
        and "| image | debian-13-amd64-local | debian-13-amd64-20261227 |" in summary
    )
    assert first != stable() == stable("--region", "us-west-2")

    cloud.run("rollback", "team", "stable", "--reason", "slow in training")
    launched = len(cloud.instances())
    [(failed, summary)] = runner.night("team").values()
    assert not failed and (stable(), stable("--region", "us-west-2"), len(cloud.instances())) == (
        first,
        first,
        launched,
    )
    assert cloud.leftovers() == []


def price_list(call):
    """Made-up prices, in the form of the Price List API."""
    if call.action != "GetProducts":
        return None
    terms = {term["Field"]: term["Value"] for term in json.loads(call.body)["Filters"]}
    usage, dollars = (
        (f"BoxUsage:{terms['instanceType']}", "360") if "instanceType" in terms else ("EBS:SnapshotUsage", "0.05")
    )
    offer = {"priceDimensions": {"a": {"pricePerUnit": {"USD": dollars}}}}
    product = {"product": {"attributes": {"usagetype": usage}}, "terms": {"OnDemand": {"a": offer}}}
    return 200, json.dumps({"PriceList": [json.dumps(product)]})


@pytest.fixture(scope="module")
def priced(cloud):
    cloud.recipe("priced")
    with Proxy(cloud, price_list) as proxy:
        yield proxy, cloud.build("priced", env=proxy.env)


def test_costs_come_from_prices_and_are_unknown_without(cloud, priced):
    proxy, image = priced
    timings = cloud.json("show", "priced")["timings"]
    expected = pytest.approx(max(60, timings["packer"] + timings["boot_test"]) / 10, abs=0.01)
    assert image["cost"] == expected
    assert cloud.json("plan", "priced", "--force", env=proxy.env)[0]["cost"] == expected
    assert cloud.json("images", "priced", env=proxy.env)[0]["monthly_cost"] == 60 * 0.05
    assert "unknown" in cloud.run("plan", "priced", "--force").stdout


def test_resolving_and_launching_need_only_their_own_policies(cloud, priced):
    proxy, _ = priced
    proxy.calls.clear()
    cloud.run("resolve", "priced", "--format", "regions", env=proxy.env)
    assert {f"{call.service}:{call.action}" for call in proxy.calls} <= policy.allowed("Resolve")
    assert cloud.json("cluster", "up", "c", "--image", "priced", "--nodes", "1", env=proxy.env)["hourly_cost"] == 360
    assert cloud.json("cluster", "down", "c", "--yes", env=proxy.env)["cost"] >= 6
    assert {f"{call.service}:{call.action}" for call in proxy.calls} <= policy.allowed("Resolve", "Launch")
    assert "packer ec2:CreateImage" in (cloud.state / "local/calls.log").read_text()


def test_doctor_gives_a_fix_for_permissions_quotas_and_expiry(cloud):
    def stingy(call):
        if call.action == "GetServiceQuota":
            return 200, '{"Quota": {"Value": 64}}'
        return call.error("UnauthorizedOperation", 403) if call.action == "RunInstances" else None

    with Proxy(cloud, stingy) as proxy:
        findings = cloud.json("doctor", code=1, env=proxy.env | {"AWS_SESSION_TOKEN": "temporary"})
    fixes = {
        finding["check"]: f"{finding['detail']} {finding['fix']}" for finding in findings if finding["status"] != "ok"
    }
    assert fixes.keys() == {"expiry", "permissions", "quota for gates"}
    assert "ec2:RunInstances" in fixes["permissions"] and "--desired-value 192" in fixes["quota for gates"]
    assert {finding["status"] for finding in cloud.json("doctor")} <= {"ok", "warning"}
