"""What the report shows of gates: their states, floors and intervals, the nodes' health, and bisections."""

import html
import json
import re
from contextlib import suppress

import pytest

from bakery.core.errors import BakeryError
from bakery.recipe.gate import Gate
from bakery.registry.bisections import Bisection
from bakery.registry.verdicts import VerdictFile
from bakery.report.page import page
from tests.browser import open_page
from tests.unit import damage, documents
from tests.unit.fake_registry import HOME, version

P4 = {"suite": "nccl", "instance_type": "p4d.24xlarge", "floor": 26}
P5 = {"suite": "nccl", "instance_type": "p5.48xlarge", "floor": 250}
JOB = Gate(suite="command", command="train --steps 9").model_dump(exclude_none=True)
MARKUP = "<script>console.error(1)</script>"


def verdict(status="passed", **changes):
    return documents.verdict(status, **{"gate": P4, "checks": [], **changes})


def of_two(name, status):
    both = {"p4": P4, "p5": P5}
    return verdict(status, gate=both[name], gate_name=name, recipe_gates=both)


def add(registry, number, *verdicts, result=None):
    registry.add(number)
    registry.store(f"images/web/{version(number)}/verdicts.json", {"verdicts": list(verdicts)})
    if result:
        registry.store(f"images/web/{version(number)}/results/{result['id']}.json", result)


def add_bisection(registry, **changes):
    registry.store(f"images/web/{version(3)}/bisections/a.json", documents.bisection(**changes))


def source(registry, last=10):
    return page(registry.cloud, [], last)


def in_words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def text(registry, last=10):
    return in_words(source(registry, last).partition("<body>")[2])


def overall(registry):
    """What the table of versions says of the newest one's gates."""
    first_row = source(registry).split("<tr>")[2].partition("</tr>")[0]
    return in_words(first_row.rpartition("<td")[2].partition(">")[2])


def numbers(registry, pattern):
    return [tuple(map(float, found)) for found in re.findall(pattern, source(registry))]


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ([("p4", "passed"), ("p5", "passed")], "passed"),
        ([("p5", "failed"), ("p4", "passed")], "failed p5: failed"),
        ([("p5", "untested"), ("p4", "passed")], "untested p5: untested"),
        ([("p4", "passed")], "incomplete p5: not run"),
        ([("p5", "failed"), ("p5", "untested"), ("p4", "passed")], "failed p5: failed"),
        ([("p5", "failed"), ("p4", "passed"), ("p5", "passed")], "passed"),
    ],
)
def test_a_version_has_passed_only_if_each_of_its_gates_has(registry, given, shown, pruned):
    add(registry, 2, *(of_two(name, status) for name, status in given))
    if pruned:
        registry.amis[HOME].clear()
        registry.add(1)
    assert overall(registry) == shown


def test_a_gate_that_the_recipe_has_gained_is_missed(registry, project):
    add(registry, 1, verdict())
    project.recipe("web", f"os: debian13\ngate: {P4}\ngates: {{p5: {P5}}}")
    assert overall(registry) == "incomplete p5: not run"


def test_a_pass_of_a_gate_that_has_changed_is_outdated(registry, project):
    add(registry, 1, verdict())
    project.recipe("web", f"os: debian13\ngate: {P4 | {'floor': 70}}")
    assert overall(registry) == "outdated"
    assert "floor was 26.0 and is 70.0" in text(registry)


def test_a_pass_under_set_does_not_hide_a_failure(registry):
    add(registry, 1, verdict("failed"), verdict(gate=P4 | {"floor": 1}, overridden=True))
    assert overall(registry) == "failed"
    assert "floor 1 passed no proof of EFA, under --set" in text(registry)


def test_a_broken_recipe_is_named_and_hides_no_verdict(registry, project):
    add(registry, 1, verdict("failed"))
    project.recipe("web", "os: [")
    assert overall(registry) == "failed"
    assert re.search(r"Left out: .*web\.yaml", text(registry))


@pytest.mark.parametrize(
    ("cause", "why"), [("noise", "too noisy to tell"), ("node", "due to the nodes"), ("capacity", "no capacity")]
)
def test_an_untested_version_says_why(registry, cause, why):
    add(registry, 1, verdict("untested", cause=cause))
    assert overall(registry) == f"untested {why}"


def test_each_figure_is_drawn_against_the_floor_that_it_was_held_to(registry):
    for number, floor in enumerate([26, 26, 90], 1):
        add(registry, number, verdict(gate=P4 | {"floor": floor}), result=documents.result(60))
    early, late = numbers(registry, r'class="floor" x1="(\S+)" x2="(\S+)" y1="(\S+)"')
    dots = numbers(registry, r'<circle cx="(\S+)" cy="(\S+)"[^>]*><title> \S+: 60 GB/s')
    assert early[0] <= dots[0][0] < dots[1][0] < early[1] == late[0] < dots[2][0] <= late[1]
    assert 0 < late[2] < dots[2][1] < early[2]  # from the top
    assert "floor: 26, then 90" in text(registry)


def test_each_gate_has_its_own_floor_on_the_chart_of_its_own_figures(registry):
    on_p5 = documents.result(300, id="p5", instance_type="p5.48xlarge")
    add(registry, 1, of_two("p4", "passed"), of_two("p5", "passed") | {"result": "p5"}, result=on_p5)
    registry.store(f"images/web/{version(1)}/results/p4.json", documents.result())
    trends = [in_words(chart) for chart in re.findall(r"Trend over versions, .*?</figure>", source(registry), re.S)]
    floors = [(re.search(r"p\d\w*\.", trend)[0], set(re.findall(r"floor of \w+: \d+", trend))) for trend in trends]
    assert floors == [("p4d.", {"floor of p4: 26"}), ("p5.", {"floor of p5: 250"})]


def test_a_paired_interval_is_drawn_across_the_margin_that_it_straddles(registry):
    add(registry, 1, verdict("untested", comparison=documents.comparison(ratio=0.96, low=0.92, high=0.99)))
    [(equal, margin, low, high, ratio)] = numbers(
        registry, r'(?s)class="interval".*?x1="(\S+)".*?x1="(\S+)".*?x1="(\S+)" x2="(\S+)".*?cx="(\S+)"'
    )
    assert low < margin < ratio < high < equal
    assert "-4.0% in 3 pairs interval -8.0% to -1.0% stable -5.0%" in text(registry)


def test_the_ends_of_a_stored_comparison_are_not_called_an_interval(registry):
    add(registry, 1, verdict(comparison=documents.comparison(kind="stored", pairs=[])))
    assert "-1.0% by a stored figure repeats -2.0% to +3.0%" in text(registry)
    assert 'y2="10" stroke-dasharray' in source(registry)


def test_a_job_needs_no_unit_and_no_figure(registry):
    settings = {"size": None, "bandwidth": None, "command_sha256": JOB["command_sha256"]}
    measured = documents.result(128450.0, suite="command", unit="", points=[], settings=settings)
    add(registry, 1, verdict(gate=JOB, value=128450.0, unit=""), result=measured)
    add(registry, 2, verdict(gate=JOB, value=None, unit=""))
    shown = text(registry)
    assert "Trend over versions command on" in shown
    assert f"Gate command train --steps 9 Version Figure Against stable Verdict {version(2)} passed" in shown
    assert f"{version(1)} 128,450 passed" in shown


@pytest.mark.parametrize(
    ("status", "cause", "under_stable", "judged"),
    [
        ("untested", "node", ["It has 7 GPUs."], "It has 7 GPUs. the node's fault"),
        ("untested", "node", None, "not tried the node's fault"),
        ("failed", "image", [], "no fault the image's fault"),
    ],
)
def test_a_sick_node_is_named_with_whose_fault_it_was_even_after_a_pass(registry, status, cause, under_stable, judged):
    health = [documents.node(0), documents.node(1, "It logged Xid 79.", under_stable=under_stable)]
    add(registry, 1, verdict(status, cause=cause, health=health), verdict())
    assert f"rank 1 i-00000001 It logged Xid 79. {judged}" in text(registry)
    assert "i-00000000" not in text(registry)


def test_a_warning_of_every_node_is_given_once_and_makes_none_of_them_sick(registry):
    add(registry, 1, verdict(health=[documents.node(rank, warnings=["EFA was not checked."]) for rank in (0, 1)]))
    assert "healthy nodes with warnings, no proof of EFA It passed. Rank 0, 1: EFA was not checked." in text(registry)
    assert "Node health" not in text(registry)


def test_a_bisection_shows_its_first_bad_version_its_cause_and_its_steps(registry):
    registry.add(3)
    add_bisection(registry)
    assert overall(registry) == "not run first bad version"
    assert f"First bad: {version(3)} variable mtu 9001 1500" in text(registry)
    assert f"4 {version(2)} with variable mtu bad 30s The command exited 1." in text(registry)


def test_a_version_that_two_bisections_found_is_marked_once(registry):
    registry.add(3)
    add_bisection(registry)
    registry.store(f"images/web/{version(3)}/bisections/b.json", documents.bisection(id="b"))
    assert text(registry).count("Bisection from") == 2
    assert overall(registry) == "not run first bad version"


def test_a_bisection_shows_while_the_version_that_it_began_at_does(registry):
    for number in (3, 4, 5):
        registry.add(number)
    add_bisection(registry, bad=version(4))
    assert "The cause is variable mtu" in text(registry, last=2)
    assert "The cause is variable mtu" not in text(registry, last=1)


def test_a_damaged_bisection_is_named_and_hides_no_other(registry):
    registry.add(3)
    add_bisection(registry)
    registry.store(f"images/web/{version(3)}/bisections/b.json", {"id": 7})
    assert "bisections/b.json is damaged" in text(registry)
    assert "The cause is variable mtu" in text(registry)


def add_all(registry, words):
    """A version with each kind of entry, and with these words wherever text is stored."""
    health = [documents.node(0, words, id=words, warnings=[words], under_stable=[words])]
    gate = Gate(suite="command", command=f"echo '{words}'", floor=2).model_dump(exclude_none=True)
    sentences = {"reasons": [words], "warnings": [words], "unit": words, "gate_name": words}
    given = verdict("failed", gate=gate, health=health, comparison=documents.comparison(), cause="image", **sentences)
    add(registry, 3, given, result=documents.result(unit=words))
    step = documents.bisection()["steps"][0] | {"changes": [words], "detail": words, "value": 1.0, "ratio": 1.0}
    cause = [{"name": words, "good": words, "bad": words}]
    left_out = [{"version": words, "reason": words}]
    add_bisection(
        registry, id=words, command=words, conclusion=words, notes=[words], steps=[step], cause=cause, left_out=left_out
    )


def test_stored_text_stays_text(registry):
    add_all(registry, f'"{MARKUP}')
    assert "<script" not in source(registry)
    assert text(registry).count(MARKUP) >= 20


@pytest.mark.slow
def test_a_browser_opens_the_whole_page_without_a_complaint(registry, tmp_path):
    add_all(registry, f'"{MARKUP}')
    (tmp_path / "page.html").write_text(source(registry))
    shown = open_page(tmp_path / "page.html", tmp_path / "profile")
    assert all(part in shown for part in ('class="floor"', 'class="interval"', "Node health", "Bisection"))
    assert "<script" not in re.sub(r'="[^"]*"', "", shown)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "model"), [("verdicts.json", VerdictFile), ("bisections/a.json", Bisection)])
def test_no_wrong_value_costs_the_page(registry, name, model):
    add_all(registry, "words")
    key = f"images/web/{version(3)}/{name}"
    accepted = []
    for wrong, body in damage.in_one_value(registry.scripted.objects[key]):
        with suppress(BakeryError):
            model.parse(json.loads(body), name)
            accepted.append((wrong, body))
    assert accepted
    for wrong, body in accepted:
        registry.scripted.objects[key] = body
        assert "Bake time by role" in source(registry), wrong
