from hypothesis import given
from hypothesis import strategies as st

from bakery.aws.leftovers import Leftover
from bakery.registry.images import Image
from bakery.registry.ledger import Ledger, Move
from bakery.registry.prune import Facts, Policy, choose
from bakery.registry.sweep import expired

COUNT = 12
numbers = st.integers(1, COUNT)
some = st.sets(numbers, max_size=3)


def image(n):
    raw = {"ImageId": f"ami-{n}", "CreationDate": f"2026-01-{n:02}T00:00:00Z"}
    return Image("r", f"20260101.{n}", f"r-20260101.{n}", f"ami-{n}", "home", "", "", raw)


@given(
    steps=st.lists(st.one_of(numbers, st.just("back")), max_size=10),
    pinned=some,
    parents=some,
    used=some,
    copy_used=some,
    shared=some,
    keep=st.integers(0, 4),
    day=st.none() | numbers,
    include_shared=st.booleans(),
)
def test_prune_chooses_exactly_the_unprotected(
    steps, pinned, parents, used, copy_used, shared, keep, day, include_shared
):
    # A plain list stands for the channel, so the ledger's own replay is tested too.
    stack, moves = [], []
    for step in steps:
        if step == "back" and len(stack) > 1:
            stack.pop()
            moves.append(Move("rollback", image(stack[-1]).version, "", ""))
        elif step != "back" and stack[-1:] != [step]:
            stack.append(step)
            moves.append(Move("promote", image(step).version, "", ""))
    everything = range(1, COUNT + 1)
    facts = Facts(
        images=[image(n) for n in everything],
        ledger=Ledger({"stable": moves}, {image(n).version: {} for n in pinned}),
        children={image(n).version: "child" for n in parents},
        copies={image(n).version: [("far", {"ImageId": f"copy-{n}"})] for n in everything},
        users={f"ami-{n}": "x in home" for n in used} | {f"copy-{n}": "x in far" for n in copy_used},
        shared={f"copy-{n}" for n in shared},
    )
    decisions = choose(facts, Policy(keep, day and image(day).created, include_shared))

    protected = {*stack[-2:], *pinned, *parents, *used, *copy_used, *(() if include_shared else shared)}
    protected |= {n for n in everything if n > COUNT - keep or (day and n >= day)}
    assert {d.image for d in decisions if not d.reasons} == {image(n) for n in everything if n not in protected}


def test_a_lease_is_swept_only_when_all_of_it_has_expired():
    def item(id, lease, expires):
        tags = {"bakery:lease": lease, "bakery:expires": expires}
        return Leftover("instance", id, {"Tags": [{"Key": key, "Value": value} for key, value in tags.items()]})

    found = [
        item("a", "1", "2026-01-01"),
        item("b", "1", "2026-03-01"),
        item("c", "2", "2026-01-01"),
        item("d", "3", "never"),
    ]
    assert [leftover.id for leftover in expired(found, "2026-02-01T00:00:00Z")] == ["c"]
