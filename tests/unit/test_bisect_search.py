"""The two searches of `bisect`, against every way in which a few versions or changes can be bad."""

from itertools import combinations, product

import pytest

from bakery.release.bisect import causes, halving

CHANGES = "abcd"


def subsets(names):
    return [frozenset(chosen) for size in range(len(names) + 1) for chosen in combinations(names, size)]


def find(changes, *failing, refused=lambda mix: False, skipped=lambda mix: False, most=1000):
    """The cause, and the mixes that were baked for it. A mix is bad if it holds one of the `failing` sets."""
    baked = []

    def trial(mix):
        assert mix not in baked and not refused(mix)
        if len(baked) == most:
            raise causes.OutOfBakes
        baked.append(mix)
        if skipped(mix):
            return "skip", "It cannot tell."
        return ("bad" if any(set(names) <= mix for names in failing) else "good"), ""

    return causes.find(list(changes), lambda mix: "It is refused." if refused(mix) else None, trial), baked


def sets_of(cause):
    return sorted("".join(names) for names in cause.failing_sets)


@pytest.mark.parametrize("length", [2, 3, 6, 8, 33])
def test_the_first_bad_version_is_found_by_halving(length):
    for first_bad in range(1, length):
        tried = []

        def trial(number, first_bad=first_bad, tried=tried):
            tried.append(number)
            return "bad" if number >= first_bad else "good"

        assert halving.narrow(range(length), trial) == [first_bad - 1, first_bad]
        assert len(tried) <= halving.trials_for(length - 1)


def test_skipped_versions_leave_exactly_the_range_that_cannot_be_narrowed():
    for first_bad, skipped in product(range(1, 7), subsets(range(1, 6))):
        outcomes = ["skip" if n in skipped else "bad" if n >= first_bad else "good" for n in range(7)]
        last_good = max(n for n in range(7) if outcomes[n] == "good")
        assert halving.narrow(range(7), outcomes.__getitem__) == list(range(last_good, outcomes.index("bad") + 1))


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 9, 20])
def test_one_culprit_is_named_within_the_planned_bakes(count):
    changes = "abcdefghijklmnopqrst"[:count]
    for culprit in changes:
        cause, baked = find(changes, culprit)
        assert (cause.kind, cause.failing_sets, cause.notes) == ("single", [[culprit]], [])
        assert len(baked) <= causes.bakes_for_one(count)


@pytest.mark.parametrize("count", [2, 3, 4, 8, 12])
def test_two_culprits_are_named_within_the_default_bakes(count):
    changes = "abcdefghijkl"[:count]
    for first, second in combinations(changes, 2):
        together, _ = find(changes, first + second, most=causes.bakes_to_allow(count))
        assert (together.kind, together.failing_sets, together.notes) == ("together", [[first, second]], [])
        either, _ = find(changes, first, second, most=causes.bakes_to_allow(count))
        assert (either.kind, sets_of(either), either.notes) == ("either", [first, second], [])


def test_every_way_in_which_four_changes_can_fail_is_found_exactly():
    ways = [[]]
    for mix in subsets(CHANGES)[1:]:
        ways += [[*way, mix] for way in ways if not any(smaller <= mix for smaller in way)]
    assert len(ways[1:]) == 166
    for way in ways[1:]:
        cause, _ = find(CHANGES, *way)
        assert set(map(frozenset, cause.failing_sets)) == set(way)


def test_changes_that_check_ties_together_are_reported_together_with_its_reason():
    cause, _ = find(CHANGES, "b", refused=lambda mix: ("b" in mix) != ("d" in mix))
    assert (cause.kind, sets_of(cause)) == ("among", ["bd"])
    assert cause.notes == ["A mix of d without b could not be judged. It is refused."]


@pytest.mark.parametrize("how", ["refused", "skipped"])
def test_a_tie_between_two_innocent_changes_does_not_hide_the_culprit(how):
    for first, second, culprit in {names for names in product(CHANGES, repeat=3) if len(set(names)) == 3}:
        cause, _ = find(CHANGES, culprit, **{how: lambda mix, tied=(first, second): len(mix & set(tied)) == 1})
        assert (cause.kind, sets_of(cause)) == ("single", [culprit])


def test_a_set_that_is_blamed_has_been_seen_to_fail_whatever_cannot_be_judged():
    for culprit, skipped in product("abc", subsets(subsets("abc")[1:-1])):
        cause, baked = find("abc", culprit, skipped=skipped.__contains__)
        for blamed in map(frozenset, cause.failing_sets):
            assert culprit in blamed
            assert len(blamed) == 3 or (blamed in baked and blamed not in skipped)
        if cause.failing_sets != [[culprit]]:
            assert cause.kind == "among" and cause.notes


def test_a_change_that_cannot_be_baked_is_not_cleared():
    cause, _ = find(CHANGES, "c", refused=lambda mix: "a" in mix)
    assert sets_of(cause) == ["c"]
    assert "may hold another cause. It is refused." in cause.notes[0]


def test_many_changes_of_which_no_mix_can_be_baked_cost_no_bake():
    cause, baked = find("abcdefghijklmnopqrst", "k", refused=lambda mix: True)
    assert (cause.kind, len(cause.failing_sets[0]), baked) == ("among", 20, [])


def test_no_change_is_blamed_if_the_good_version_is_bad_when_it_is_baked_today():
    cause, baked = find(CHANGES, "")
    assert (cause.kind, cause.failing_sets) == ("outside", [])
    assert baked[-1] == frozenset()


def test_no_change_is_blamed_if_the_bad_version_is_good_when_it_is_baked_today():
    cause, baked = find(CHANGES)
    assert (cause.kind, cause.failing_sets) == ("outside", [])
    assert baked[-1] == set(CHANGES)


@pytest.mark.parametrize(("most", "among"), [(0, "abcd"), (1, "ab")])
def test_a_search_that_runs_out_of_bakes_gives_what_it_has_seen(most, among):
    cause, _ = find(CHANGES, "b", most=most)
    assert (cause.kind, sets_of(cause), cause.is_cut_short) == ("among", [among], True)
