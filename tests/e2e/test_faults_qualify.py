"""A fault in `qualify` is no verdict, `stable` moves only on a stored pass, and a user's cluster keeps its files."""

import json
from dataclasses import dataclass

import pytest

from tests import faults
from tests.faults import Stage
from tests.project import Project, until

pytestmark = pytest.mark.slow

# A job without a figure is compared with `stable` in one turn, and so costs one swap.
RECIPE = "os: debian13\ngate: {{suite: command, command: 'true', nodes: 1, compare: {compare}}}"
ON_ITS_OWN_NODES = {
    "launch": Stage("RunInstances"),
    "verdict": Stage("PutObject", words="verdicts.json"),
    "promotion": Stage("PutParameter", words="/stable"),  # the ledger has the move already
}
SWAP_TO_STABLE = Stage("CreateReplaceRootVolumeTask")


def make_candidate(site, tiny, compare):
    """Two copies of `tiny` as a recipe with a gate. The older is `stable`."""
    recipe = faults.new_name()
    site.recipe(recipe, RECIPE.format(compare=compare))
    older, newer = site.copies(tiny, recipe, [1, 2]).values()
    for version in ("20260101.1", "20260101.2"):
        copy_record(site, tiny, recipe, version)
    site.run("promote", older, "stable", "--force", "--reason", "the first")
    return Candidate(site, recipe, f"{recipe}-20260101.2", newer, older)


def copy_record(site, image, recipe, version):
    """Give a copy of an image the manifest and the checks that a gate reads."""
    s3 = site.client("s3")
    names = {"recipe": recipe, "version": version, "name": f"{recipe}-{version}"}
    for file, changes in (("manifest.json", names), ("checks.json", {})):
        original = s3.get_object(Bucket=faults.BUCKET, Key=f"images/{image['recipe']}/{image['version']}/{file}")
        document = json.load(original["Body"]) | changes
        s3.put_object(Bucket=faults.BUCKET, Key=f"images/{recipe}/{version}/{file}", Body=json.dumps(document))


@dataclass(frozen=True)
class Candidate:
    """An image that is to take the place of `older` as `stable`."""

    site: Project
    recipe: str
    name: str
    ami_id: str
    older: str

    def verdicts(self):
        return [verdict["verdict"] for verdict in self.site.json("show", self.name)["verdicts"]]

    def stable(self):
        return self.site.client("ssm").get_parameter(Name=f"/bakery/{self.recipe}/stable")["Parameter"]["Value"]

    def promotions(self):
        return [move for move in self.site.json("history", self.recipe) if move["ami_id"] == self.ami_id]

    def require_no_harm(self):
        verdicts = self.verdicts()
        assert verdicts in ([], ["passed"])
        if not verdicts:
            assert (self.stable(), self.promotions()) == (self.older, [])
        faults.require_good_channels(self.site)

    def require_promoted_once(self):
        assert set(self.verdicts()) == {"passed"}
        assert (self.stable(), len(self.promotions())) == (self.ami_id, 1)


@pytest.mark.parametrize("fault", faults.EXITS)
@pytest.mark.parametrize("stage", ON_ITS_OWN_NODES)
def test_a_fault_in_a_gate_on_its_own_nodes(site, tiny, stage, fault):
    candidate = make_candidate(site, tiny, "confirm")
    arguments = ["qualify", candidate.name, "--promote"]
    done = faults.run(site, arguments, ON_ITS_OWN_NODES[stage], fault)
    if fault == "expired":  # SSH can still end the nodes
        until(lambda: not site.instances(["running"]))
    faults.sweep_if_needed(site, fault)
    faults.require_fitting_end(done, fault)
    candidate.require_no_harm()
    assert site.leftovers() == []
    if done.returncode:
        site.run(*arguments)
    candidate.require_promoted_once()
    assert site.leftovers() == []


@pytest.mark.parametrize("fault", faults.EXITS)
def test_a_fault_as_a_gate_swaps_a_users_cluster(site, tiny, fault):
    candidate = make_candidate(site, tiny, "paired")
    arguments = ["qualify", candidate.name, "--promote", "--cluster", "mine"]
    with faults.users_cluster(site, "mine", candidate.name, nodes=1) as cluster:
        done = faults.run(site, arguments, SWAP_TO_STABLE, fault)
        faults.sweep_if_needed(site, fault)
        faults.require_fitting_end(done, fault)
        candidate.require_no_harm()
        if fault in faults.NEED_A_SWEEP:
            assert "`bakery cluster swap mine --image" in site.run(*arguments, code=1).stderr
            site.run("cluster", "swap", "mine", "--image", candidate.name)
        cluster.require_whole(candidate.ami_id, has_its_files=True)
        if done.returncode:
            site.run(*arguments)
            cluster.require_whole(candidate.ami_id, has_its_files=True)
        candidate.require_promoted_once()
