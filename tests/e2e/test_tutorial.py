"""docs/tutorial.md, with the files and commands taken from the page itself."""

import pytest

from tests.manual import Terminal, lines_not_printed, steps_of
from tests.project import ROOT

TUTORIAL = ROOT / "docs/tutorial.md"


@pytest.fixture(scope="module")
def transcript(cloud):
    return Terminal(cloud).follow(TUTORIAL)


def test_the_tutorial_ends_with_a_stable_image_that_passed_its_gate(cloud, transcript):
    [image] = cloud.json("images", "worker")
    parameter = cloud.client("ssm").get_parameter(Name="/bakery/worker/stable")["Parameter"]
    assert parameter["Value"] == image["ami_id"]
    [move] = cloud.json("history", "worker", "stable")
    assert not move["forced"]
    assert cloud.leftovers() == []


def test_each_command_prints_what_the_tutorial_shows(transcript):
    missing = [line for command, printed in transcript for line in lines_not_printed(command.shown, printed)]
    assert missing == []


def test_the_readme_shows_the_tutorials_recipe_and_what_its_commands_print(transcript):
    [recipe, *commands] = steps_of(ROOT / "README.md")
    assert recipe in steps_of(TUTORIAL)
    assert commands
    for command in commands:
        printed = next(printed for ran, printed in transcript if ran.line == command.line)
        assert command.shown
        assert lines_not_printed(command.shown, printed) == []
