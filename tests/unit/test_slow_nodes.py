"""The search for a slow node, on simulated networks."""

import random

import pytest

from bakery.bench.health.search import search


def named(nodes, figure, directed=True):
    """The ranks that are named, if `figure` gives that of each run; and the rounds that it took."""
    rounds = []

    def measure(pairs):
        ranks = [rank for pair in pairs for rank in pair]
        assert len(ranks) == len(set(ranks))
        rounds.append(pairs)
        return [figure(*pair) for pair in pairs]

    return sorted({standing.rank for standing in search(range(nodes), measure, directed)}), rounds


@pytest.mark.parametrize("nodes", [2, 3, 4, 5, 8])
def test_a_slow_sender_is_named_at_any_rank_and_its_receiver_is_not(nodes):
    for slow in range(nodes):
        assert named(nodes, lambda sender, _, slow=slow: 1 if sender == slow else 10)[0] == [slow]


@pytest.mark.parametrize("nodes", [3, 4, 5, 8])
@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("figure", [7, None], ids=["slow", "failing"])
def test_a_node_that_is_bad_in_both_directions_is_named_alone(nodes, directed, figure):
    for bad in range(nodes):
        assert named(nodes, lambda *pair, bad=bad: figure if bad in pair else 10, directed)[0] == [bad]


def test_a_slow_receiver_is_named():
    assert named(3, lambda _, receiver: 1 if receiver == 2 else 10)[0] == [2]


@pytest.mark.parametrize(("nodes", "slow"), [(4, [0, 2]), (4, [1, 2]), (8, [2, 4]), (8, [0, 1, 7])])
def test_several_slow_senders_are_named_and_no_node_between_them(nodes, slow):
    assert named(nodes, lambda sender, _: 1 if sender in slow else 10)[0] == slow


@pytest.mark.parametrize(("nodes", "slow"), [(8, [2, 4]), (8, [3, 4])])
def test_several_nodes_that_slow_a_collective_are_named_and_no_node_between_them(nodes, slow):
    assert named(nodes, lambda *pair: 1 if set(pair) & set(slow) else 10, directed=False)[0] == slow


def test_one_bad_link_blames_neither_node():
    assert named(4, lambda *pair: 1 if set(pair) == {1, 2} else 10)[0] == []


@pytest.mark.parametrize("nodes", [2, 3, 4])
def test_a_load_that_comes_and_stays_names_nobody(nodes):
    for runs_before in range(1, 6):
        figures = [10] * runs_before + [2] * 100
        assert named(nodes, lambda *_, figures=figures: figures.pop(0))[0] == []


def test_a_large_sound_cluster_takes_two_rounds_and_one_run_a_node():
    slow, rounds = named(64, lambda *_: 10)
    assert (slow, len(rounds), sum(map(len, rounds))) == ([], 2, 64)


@pytest.mark.parametrize("nodes", [2, 3])
def test_figures_that_swing_by_a_quarter_name_no_sound_node_and_still_a_throttled_one(nodes):
    chance = random.Random(1)

    def swinging(sender, _, slow=None):
        return 0.2 if sender == slow else chance.lognormvariate(0, 0.25)

    assert not any(named(nodes, swinging)[0] for _ in range(1000))
    assert all(named(nodes, lambda *pair: swinging(*pair, slow=1))[0] == [1] for _ in range(100))
