"""What a prune and a sweep choose to remove."""

from hypothesis import given
from hypothesis import strategies as st

from bakery.aws.leftovers import Leftover
from bakery.registry.images import Image, RegionalAmi
from bakery.registry.ledger import Ledger
from bakery.registry.retention import Facts, Policy, choose
from bakery.registry.sweep import expired
from bakery.registry.usage import Use
from tests.unit import documents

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
    stack = []
    moves = []
    for step in steps:
        if step == "back" and len(stack) > 1:
            stack.pop()
            moves.append(documents.move(image(stack[-1]).version, action="rollback"))
        elif step != "back" and stack[-1:] != [step]:
            stack.append(step)
            moves.append(documents.move(image(step).version))
    everything = range(1, COUNT + 1)
    protections = {image(n).version: {"who": "ada", "reason": ""} for n in pinned}
    facts = Facts(
        images=[image(n) for n in everything],
        ledger=Ledger.model_validate(documents.ledger(channels={"stable": moves}, pinned=protections)),
        children={image(n).version: "child" for n in parents},
        copies={image(n).version: [RegionalAmi("far", {"ImageId": f"copy-{n}"})] for n in everything},
        uses={f"ami-{n}": Use("x", "home") for n in used} | {f"copy-{n}": Use("x", "far") for n in copy_used},
        shared={f"copy-{n}" for n in shared},
    )
    before = image(day).created if day else None
    decisions = choose(facts, Policy(keep, before, include_shared))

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
