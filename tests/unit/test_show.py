"""What `show`, `history`, the report and refusals say of an image that exists."""

import pytest

from bakery.report.page import page
from tests.unit import documents
from tests.unit.fake_registry import WEST, version

FIRST = f"web:{version(1)}"


def rows_of(registry, *arguments):
    return {line[:12].strip(): line[12:] for line in registry.run("show", *arguments).out.splitlines()}


def test_show_names_the_channels_that_point_at_the_image(registry, ids):
    for channel in ("canary", "beta"):
        registry.run("promote", FIRST, channel)
    assert rows_of(registry, FIRST)["channels"] == "beta, canary"
    assert registry.json("show", FIRST)["channels"] == ["beta", "canary"]
    assert rows_of(registry, ids[2])["channels"] == "none"


def test_a_copy_shows_its_channels_too(registry, ids):
    registry.run("promote", FIRST, "beta")
    registry.run("publish", FIRST, "--to-region", WEST)
    rows = rows_of(registry, FIRST, "--region", WEST)
    assert rows["image"].endswith(WEST)
    assert rows["channels"] == "beta"


def test_a_component_that_was_left_out_is_not_shown_as_installed(registry):
    components = {"nvidia_driver": {"version": "580.1"}, "cuda": {"version": "13.0"}}
    registry.add(1, manifest={"components": components, "left_out": ["nvidia_driver"], "local": True})
    rows = rows_of(registry, FIRST)
    assert rows["components"] == "cuda 13.0"
    assert rows["left out"].startswith("nvidia_driver 580.1: ")


@pytest.mark.parametrize(
    ("stored", "shown"),
    [("it has no image yet", "the recipe had no image before"), ("its image is deprecated", "was deprecated")],
)
def test_the_reason_for_a_bake_is_not_said_of_the_image_that_it_made(registry, stored, shown):
    registry.add(1, manifest={"reason": stored})
    moves = {"latest": [documents.move(action="build", reason=stored)]}
    registry.store("recipes/web/ledger.json", documents.ledger(channels=moves))
    for text in (registry.run("show", FIRST).out, registry.run("history", "web").out, page(registry.cloud, [], 10)):
        assert shown in text
        assert stored not in text


def test_a_regression_that_the_first_release_stored_opens_with_its_cause(registry):
    registry.add(1)
    reasons = [
        "The median of 3 is 40 GB/s at 1G, above the floor of 26.",
        "That is -33.3% against stable 20251231.1 (60 GB/s), a regression beyond the margin of 5.0%.",
    ]
    verdict = documents.verdict("failed", reasons=reasons)
    registry.store(f"images/web/{version(1)}/verdicts.json", {"verdicts": [verdict]})
    opening = "There is a regression against stable. The median"
    assert f"failed at {verdict['when']}: {opening}" in registry.run("show", FIRST).out
    assert f"failed its gate: {opening}" in registry.run("promote", FIRST, "stable", code=1).err
    assert f"</summary>\n{opening}" in page(registry.cloud, [], 10)
    assert registry.json("show", FIRST)["verdicts"][0]["reasons"] == reasons


def test_a_gap_in_the_versions_is_explained_and_has_its_log(registry):
    registry.add(2)
    registry.scripted.objects[f"images/web/{version(1)}/build.log"] = b"The task failed."
    error = registry.run("show", FIRST, code=1).err
    assert "its bake failed or was interrupted. The version is not used again" in error
    assert f"`bakery show web-{version(1)} --log`" in error
    assert registry.run("show", f"web-{version(1)}", "--log").out == "The task failed.\n"
    assert "There is no web:" in registry.run("show", f"web:{version(3)}", code=1).err


def test_show_says_that_an_older_images_inventory_is_partial(registry, ids):
    assert rows_of(registry, FIRST)["packages"].startswith("1 system, 0 conda, 0 pip; partial: an older bakery")


def test_show_counts_pythons_packages_and_what_was_unreadable(registry):
    python = {"/opt/s3tool": [{"name": "six", "version": "1.16"}]}
    packages = {"system": [], "conda": {}, "pip": {}, "python": python, "unreadable": {"/srv/a.egg": "It is damaged"}}
    registry.add(1, manifest={"packages": packages})
    assert rows_of(registry, FIRST)["packages"].endswith("0 pip; 1 Python in all; 1 unreadable, which --json lists")
