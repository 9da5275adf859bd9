"""The HTML report."""

import pytest

from bakery.report.page import page
from tests.unit import documents
from tests.unit.fake_registry import HOME, version


@pytest.fixture
def html(registry):
    """A page with three versions: one pruned, one that passed and is stable, and one that failed."""
    statuses = {1: [], 2: ["passed", "untested"], 3: ["failed"]}
    for number, given in statuses.items():
        registry.add(number, manifest={"components": {"hello": {"note": f"<b>{number}</b>"}}})
        folder = f"images/web/{version(number)}"
        registry.store(f"{folder}/results/1.json", documents.result(70 - 10 * number))
        registry.store(f"{folder}/verdicts.json", {"verdicts": [documents.verdict(status) for status in given]})
    del registry.amis[HOME]["ami-00000001"]
    registry.run("promote", f"web:{version(2)}", "stable", "--reason", "<i>fast</i>")
    return page(registry.cloud, [], last=10)


def test_a_version_shows_the_verdict_that_counts(html):
    assert '<span class="passed">passed</span>' in html
    assert "untested" not in html


def test_a_pruned_version_stays_in(html):
    assert html.count(">removed<") == 1


def test_the_trend_marks_the_result_that_failed(html):
    assert f"{version(3)}: 40 GB/s, failed its gate" in html
    assert html.count("failed its gate") == 1


def test_the_changes_of_a_component_show_as_text(html):
    assert "<td>components.hello.note</td><td>&lt;b&gt;2&lt;/b&gt;</td><td>&lt;b&gt;3&lt;/b&gt;</td>" in html


def test_the_history_of_channels_shows_as_text(html):
    assert f"<td>stable</td><td>promote to {version(2)}</td>" in html
    assert "&lt;i&gt;fast&lt;/i&gt;" in html


def test_a_recipe_without_results_says_how_to_get_some(registry):
    registry.add(1)
    assert "No results yet" in page(registry.cloud, [], last=10)
