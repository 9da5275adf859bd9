"""A fault in `bisect` blames no version, leaves nothing, and the same command goes on from the last finished trial."""

import json
import re

import pytest

from tests import faults
from tests.faults import Stage
from tests.project import until

pytestmark = pytest.mark.slow

STAGES = {
    "launch": Stage("RunInstances"),
    "swap": Stage("CreateReplaceRootVolumeTask"),  # the journal has GOOD's trial
    "answer": Stage("PutObject", words="/bisections/"),  # the journal has every trial
    "trial-image": Stage("CreateImage"),  # the nodes wait beside a builder
}


@pytest.fixture(scope="session")
def versions(site):
    """A good version and a bad one. They differ in two files, of which the colour matters."""
    site.recipe("painted", "os: debian13\nfiles: {./colour: /etc/colour, ./greeting: /etc/greeting}")
    baked = []
    for colour, greeting in (("green", "hello"), ("red", "bye")):
        site.write("recipes/colour", colour)
        site.write("recipes/greeting", greeting)
        baked.append(site.build("painted"))
    return baked


def has_the_colour(step, bad):
    """Whether a trial was of an image that is truly bad."""
    return step["version"] == bad["version"] or any("colour" in change for change in step["changes"] or ())


@pytest.mark.parametrize("fault", faults.EXITS)
@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_in_a_bisection(site, versions, stage, fault):
    good, bad = versions
    bakes = 1 if stage == "trial-image" else 0
    judge = f"grep -q green /etc/colour # {faults.new_name()}"  # another command has another journal
    arguments = ["--json", "bisect", good["name"], bad["name"], "--command", judge, "--max-bakes", bakes, "--yes"]
    history = site.json("history", "painted")

    done = faults.run(site, arguments, STAGES[stage], fault)
    if fault == "expired":  # SSH can still end the nodes, though not a builder that has been stopped
        until(lambda: not site.instances(["running"]))
    faults.sweep_if_needed(site, fault)
    faults.require_fitting_end(done, fault)
    assert site.leftovers() == []
    finished = re.findall(r"Trial \d+: ", done.stderr)
    if done.returncode:
        done = site.run(*arguments)
        assert not finished or f"Going on after {len(finished)} trials" in done.stderr
        assert site.leftovers() == []

    found = json.loads(done.stdout)
    assert found["first_bad"] == bad["version"]
    assert [step["purpose"] for step in found["steps"] if step["purpose"] != "control"] == ["end"] * 2 + ["mix"] * bakes
    for step in found["steps"]:
        assert step["outcome"] == ("bad" if has_the_colour(step, bad) else "good")
    stored = site.client("s3").list_objects_v2(Bucket=faults.BUCKET, Prefix=f"images/painted/{bad['version']}/")
    assert [each for each in stored["Contents"] if found["id"] in each["Key"]]
    assert site.json("history", "painted") == history
    assert len(site.json("images", "painted")) == 2
