"""The paired comparison: its interval, the order and number of its turns, and how often it is wrong."""

import itertools
import math

import pytest

from bakery.recipe.gate import Gate
from bakery.registry.results import Result
from bakery.registry.verdicts import Pair
from bakery.release import pairing, ratio
from bakery.release.baselines import Baseline, Baselines
from bakery.release.pairing import CannotPair, Pairing
from benchmarks.gate_simulation import Spread, simulate
from tests.unit import documents

STORED_AT_60 = Baselines(Baseline("old", 60))


def result(value):
    if value == "crash":
        return result(60).model_copy(update={"value": None, "problems": ["It crashed."]})
    return Result.model_validate(documents.result(value, values=[value], suite="iperf3", local=True))


class Nodes:
    """Each image's turns give its figures in order, again and again. An exception among them is raised."""

    def __init__(self, candidate, stable):
        self.figures = {"C": itertools.cycle(candidate), "S": itertools.cycle(stable)}
        self.order = ""

    def turn(self, image):
        self.order += image
        figure = next(self.figures[image])
        if isinstance(figure, Exception):
            raise figure
        return result(figure)

    def judge(self, baselines=STORED_AT_60, own_nodes=True, **options):
        gate = Gate(**{"suite": "iperf3", "compare": "paired"} | options)
        turns = Pairing(gate, 0, "old", lambda: self.turn("C"), lambda: self.turn("S"), own_nodes)
        judgement, self.result = turns.run(self.turn("C"), baselines)
        return judgement


def students_t_below(t, freedom):
    """The probability of a value below t, by summing the distribution's density."""
    scale = math.gamma((freedom + 1) / 2) / math.gamma(freedom / 2) / math.sqrt(freedom * math.pi)
    step = t / 2000
    densities = [(1 + ((n + 0.5) * step) ** 2 / freedom) ** (-(freedom + 1) / 2) for n in range(2000)]
    return 0.5 + scale * step * sum(densities)


@pytest.mark.parametrize("count", range(3, 21))
def test_the_interval_has_the_stated_confidence_at_each_end(count):
    logarithms = [0.1, -0.1] + [0] * (count - 2)
    comparison = ratio.of_pairs([Pair(candidate=math.exp(value), stable=1) for value in logarithms], "old")
    standard_error = math.sqrt(0.02 / (count - 1) / count)
    assert students_t_below(-math.log(comparison.low) / standard_error, count - 1) == pytest.approx(0.975, abs=1e-4)
    assert students_t_below(math.log(comparison.high) / standard_error, count - 1) == pytest.approx(0.999, abs=1e-5)


def test_a_clear_pass_takes_three_pairs_and_one_swap_for_each():
    nodes = Nodes([40], [40])
    judgement = nodes.judge()
    assert judgement.status == "passed"
    assert nodes.order == "CSSCCS"
    assert (judgement.comparison.kind, judgement.comparison.ratio) == ("paired", 1)
    assert "on the same nodes" in judgement.reasons[1]


def test_the_result_holds_all_of_the_images_turns_and_none_of_stables():
    nodes = Nodes([60, 61, 60.5], [50])
    nodes.judge()
    assert (nodes.result.values, nodes.result.value) == ([60, 61, 60.5], 60.5)


def test_a_slower_image_fails_although_these_nodes_lift_it_above_the_stored_figure():
    judgement = Nodes([64, 64.1], [80, 80.2]).judge()
    assert (judgement.status, judgement.cause) == ("failed", "image")
    assert judgement.reasons[0].startswith("There is a regression beyond the margin of 5.0%")
    assert judgement.comparison.low < 0.8 < judgement.comparison.high < 0.95


def test_a_ratio_exactly_at_the_margin_passes():
    assert Nodes([57], [60]).judge().status == "passed"


@pytest.mark.parametrize("limit", [3, 10, 25])
def test_noise_is_untested_once_the_limit_is_reached(limit):
    judgement = Nodes([40, 80], [60]).judge(max_pairs=limit)
    assert (judgement.status, judgement.cause) == ("untested", "noise")
    assert len(judgement.comparison.pairs) == limit
    assert "too noisy to tell" in judgement.reasons[0]


def test_the_low_turn_that_calls_for_a_confirmation_is_in_no_pair():
    nodes = Nodes([30, 60, 60, 60], [60])
    assert nodes.judge(compare="confirm").comparison.ratio == 1
    assert nodes.order == "CCSSCCS"


@pytest.mark.parametrize(
    ("options", "first", "baselines", "expected"),
    [
        ({"compare": "paired"}, 60, Baselines(), True),
        ({"compare": "paired"}, "crash", STORED_AT_60, False),
        ({"compare": "paired"}, 0, STORED_AT_60, False),
        ({"compare": "stored"}, 40, STORED_AT_60, False),
        ({}, 58, STORED_AT_60, False),
        ({}, 56, STORED_AT_60, True),
        ({}, 10, Baselines(), False),
        ({"floor": 59}, 58, STORED_AT_60, True),
        ({"floor": 100}, 40, STORED_AT_60, False),
    ],
)
def test_stable_is_measured_only_where_that_can_change_the_verdict(options, first, baselines, expected):
    assert pairing.is_called_for(Gate(suite="iperf3", **options), result(first), 0, baselines) is expected


@pytest.mark.parametrize(
    ("candidate", "stable", "baselines", "status"),
    [
        (20, 20, STORED_AT_60, "untested"),
        (10, 20, STORED_AT_60, "failed"),
        (25.9, 26.1, STORED_AT_60, "untested"),
        (25.9, 26.1, Baselines(Baseline("old", 26.1)), "failed"),
        (20, 20, Baselines(Baseline("old", 20)), "failed"),
        (20, 20, Baselines(Baseline("old", 60), image_is_stable=True), "failed"),
    ],
    ids=["slow nodes", "a regression", "stable scrapes by", "as it always did", "it never did", "it is stable itself"],
)
def test_a_missed_floor_is_the_nodes_fault_only_if_stable_is_slow_just_there(candidate, stable, baselines, status):
    judgement = Nodes([candidate], [stable]).judge(baselines, floor=26)
    assert judgement.status == status
    assert ("These nodes are slow" in judgement.reasons[0]) == (status == "untested")


@pytest.mark.parametrize(
    ("stable", "candidate", "status"),
    [
        (CannotPair("No permission."), 59, "passed"),
        (CannotPair("No permission."), 50, "failed"),
        ("crash", 59, "passed"),
        (0, 59, "passed"),
    ],
)
def test_without_a_first_figure_of_stable_the_stored_one_decides_and_the_verdict_says_so(stable, candidate, status):
    judgement = Nodes([candidate], [stable]).judge()
    assert (judgement.status, judgement.comparison.kind) == (status, "stored")
    assert "so its stored figure is used" in judgement.reasons[-1]


def test_nodes_on_which_stable_crashes_fail_an_image_only_for_a_floor_that_stable_never_reached():
    assert Nodes([50], ["crash"]).judge().cause == "node"
    assert Nodes([50], ["crash"]).judge(floor=100).cause == "image"


@pytest.mark.parametrize(("own_nodes", "status"), [(True, "untested"), (False, "failed")])
def test_a_stable_that_breaks_only_here_points_at_the_nodes_unless_they_are_the_users(own_nodes, status):
    assert Nodes([50], ["crash"]).judge(own_nodes=own_nodes).status == status


def test_a_large_figure_is_written_out():
    assert "The median of 3 is 128,450" in Nodes([128450], [128450]).judge().reasons[0]


def test_a_comparison_that_breaks_off_later_blames_nobody():
    judgement = Nodes([50], [50, CannotPair("A node is gone.")]).judge()
    assert judgement.status == "untested"
    assert judgement.reasons == ["The comparison with stable broke off after pair 1. A node is gone."]


def test_a_crash_in_any_turn_of_the_image_fails_it():
    assert Nodes([60, 60, "crash"], [60]).judge().reasons == ["It crashed."]


def test_in_a_simulation_a_paired_gate_fails_few_equal_images_and_nearly_all_slower_ones():
    spread = Spread(clusters=0.05, runs=0.02)
    assert simulate("paired", 1, spread, gates=500).failed <= 0.01
    assert simulate("paired", 0.9, spread, gates=500).failed >= 0.95
    assert simulate("stored", 1, spread, gates=500).failed > 0.15
