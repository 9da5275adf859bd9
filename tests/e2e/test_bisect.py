"""`bakery bisect` on real nodes, swaps and bakes."""

import pytest

from tests.cloud import local_cloud

RECIPE = """
os: debian13
files: {{./motd: /etc/motd}}
vars: {{colour: {colour}}}
env: {{BATCH: "{batch}"}}
scripts: [{{run: "echo {stamp} >/etc/stamp"}}]
roles: [./roles/paint]
gate: {{suite: command, command: ./speed.sh, nodes: 1}}
"""
PAINT = '- {name: Paint, ansible.builtin.copy: {dest: /etc/colour, content: "{{ colour }}", mode: "644"}}'
SPEED = "if grep -q green /etc/colour; then echo 1000; else echo 800; fi"


def bake(project, motd="hello", colour="green", batch=32, stamp=1):
    project.write("recipes/motd", motd)
    project.write("recipes/speed.sh", SPEED)
    project.write("recipes/roles/paint/tasks/main.yml", PAINT)
    project.recipe("web", RECIPE.format(colour=colour, batch=batch, stamp=stamp))
    return project.build("web")


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with local_cloud(tmp_path_factory.mktemp("bisect")) as project:
        yield project


@pytest.fixture(scope="module")
def images(cloud):
    """Six versions. The fifth has four changes, of which the colour makes it bad."""
    good = [bake(cloud, stamp=stamp) for stamp in (1, 2, 3, 4)]
    return good + [bake(cloud, "bye", "red", 64, stamp) for stamp in (5, 6)]


def test_both_ends_are_tried_on_one_node_which_is_then_ended(site, tiny):
    copies = site.copies(tiny, "twins", [1, 2])
    before = site.leftovers()
    try:
        done = site.run("bisect", *copies.values(), "--command", "test ! -e used && touch used", code=1)
    finally:
        for ami_id in copies.values():
            site.client().deregister_image(ImageId=ami_id, DeleteAssociatedSnapshots=True)
    assert "BAD, twins-20260101.2, is not bad on these nodes" in done.stderr
    assert done.stderr.count("Launching in") == 1
    assert set(site.leftovers()) <= set(before)


@pytest.mark.slow
def test_among_6_versions_and_4_changes_the_one_is_named_in_10_trials_although_the_run_is_killed(cloud, images):
    history = cloud.json("history", "web")
    cloud.write("check.sh", "grep green /etc/colour\n")
    command = ("bisect", images[0]["name"], "web:latest", "--command", "./check.sh")

    killed = cloud.start(*command)
    assert any("Paint" in line for line in killed.stderr), "it never baked a mix"
    killed.kill()
    killed.communicate()
    found = cloud.json(*command, env={"WANDB_MODE": ""})

    assert found["first_bad"] == images[4]["version"]
    assert len(found["changes"]) == 4
    assert found["cause"] == [{"name": "variable colour", "good": "green", "bad": "red"}]
    assert len(found["steps"]) <= 10
    tried = [str((step["version"], step["changes"])) for step in found["steps"] if step["purpose"] != "control"]
    assert len(set(tried)) == len(tried)
    assert len({tuple(step["nodes"]) for step in found["steps"]}) == 1
    assert cloud.json("history", "web") == history
    assert len(cloud.json("images")) == 6
    assert not cloud.leftovers()
    assert cloud.last_wandb_run().summary["first_bad"] == images[4]["version"]


@pytest.mark.slow
def test_a_gate_judges_versions_and_mixes_against_good_and_stores_no_verdict(cloud, images):
    good, bad = images[3]["name"], images[4]["name"]
    found = cloud.json("bisect", good, bad, "--max-bakes", "1", "--release-nodes")
    assert found["first_bad"] == images[4]["version"]
    judged = [(step["purpose"], step["outcome"], step["ratio"]) for step in found["steps"]]
    assert judged == [
        ("end", "good", None),
        ("end", "bad", pytest.approx(0.8)),
        ("control", "good", None),
        ("mix", "good", pytest.approx(1)),
    ]
    assert cloud.json("show", bad)["verdicts"] == []
    assert not cloud.leftovers()
