"""The promises on `stable` and on removal, as a model that uses none of bakery's code.

It is told what commands intend and what lands in the account. A command cannot read everything at one instant, so
where a fact lies outside the ledger, it is enough that the fact held at some moment of the command's life.
Versions are plain numbers here, and a gate is its floor.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Moment:
    """What was true between two changes."""

    verdicts: tuple  # of (version, gate, passed), oldest first
    stack: tuple  # the versions of `stable` that no rollback has undone
    existing: frozenset
    marked: frozenset

    def passed(self, version, gate):
        """The newest word of this gate on the version, or None."""
        words = [passed for judged, by, passed in self.verdicts if judged == version and by == gate]
        return words[-1] if words else None

    def has_failed(self, version, gate):
        if self.passed(version, gate) is not None:
            return not self.passed(version, gate)
        words = [passed for judged, _, passed in self.verdicts if judged == version]
        return bool(words) and not words[-1]

    def is_a_way_back(self, version, gate):
        return version in self.existing - self.marked and not self.has_failed(version, gate)

    def earlier(self):
        """The versions that `stable` had before its present one, nearest first."""
        return [version for version in reversed(self.stack) if version != self.stack[-1]]


@dataclass
class Intent:
    """What one command is for, and when it began."""

    kind: str
    gate: int  # its checkout's
    began: int
    version: int | None = None
    moves_at_first_read: int | None = None  # of `stable`; it cannot tell an earlier move from one before its start
    has_moved_stable: bool = False
    marked_at: dict = field(default_factory=dict)  # a prune's moments, by version
    must_know: set = field(default_factory=set)  # the outside uses that were complete when its last reading began


class Model:
    def __init__(self, gates):
        self.gates = gates
        self.verdicts = []
        self.stack = []
        self.moves = []
        self.existing = set()
        self.marked = set()
        self.markers = Counter()  # how many prunes have ever marked a version
        self.pinned = set()
        self.latest = None
        self.instances = defaultdict(set)  # by AMI id
        self.outside_uses = {}  # the AMI id in each parameter of a user who heeds no mark, by its name
        self.moments = []
        self.seen = Counter()
        self.note()

    def note(self):
        moment = Moment(tuple(self.verdicts), tuple(self.stack), frozenset(self.existing), frozenset(self.marked))
        self.moments.append(moment)

    def intent(self, kind, gate, version=None):
        return Intent(kind, gate, len(self.moments) - 1, version)

    def stable_moves(self, intent, version, forced):
        assert version in self.existing, "stable went to an image that is gone"
        assert version not in self.marked, "stable went to an image that a prune is removing"
        life = self.moments[intent.began :]
        if intent.kind == "rollback":
            self._roll_back(intent, version, life)
        else:
            self._promote(intent, version, forced, life)
        self.moves.append(version)
        intent.has_moved_stable = True
        self.seen[f"stable by {intent.kind}"] += 1

    def _promote(self, intent, version, forced, life):
        assert intent.kind in ("promote", "force", "qualify"), f"{intent.kind} moved stable"
        assert version == intent.version
        if not forced:
            assert any(moment.passed(version, intent.gate) for moment in life), "stable has no pass of this gate"
        else:
            assert intent.kind == "force", "a promotion was forced unasked"
        if intent.kind == "qualify":
            assert intent.moves_at_first_read == len(self.moves), "a run overrode a move that was made meanwhile"
            assert version not in self.moves, "a run returned to a version that stable had left"
            assert not self.stack or version > self.stack[-1], "a run replaced a newer stable"
        self.stack.append(version)

    def _roll_back(self, intent, version, life):
        earlier = life[-1].earlier()
        assert life[0].stack == life[-1].stack, "a rollback undid a move that it had not seen"
        assert version in earlier, "a rollback went where stable never was"
        assert any(not moment.has_failed(version, intent.gate) for moment in life), "a rollback took a failed image"
        for skipped in earlier[: earlier.index(version)]:
            assert not all(moment.is_a_way_back(skipped, intent.gate) for moment in life), "a rollback went too far"
            self.seen["passed over"] += 1
        while self.stack[-1] != version:
            self.stack.pop()

    def marks_change(self, intent, marks, renewed):
        """`renewed` are the versions whose mark this write has set or changed."""
        self.marked = set(marks)
        for version in renewed - intent.marked_at.keys():
            intent.marked_at[version] = len(self.moments) - 1
            self.markers[version] += 1

    def record_is_read(self, intent):
        if intent.moves_at_first_read is None:
            intent.moves_at_first_read = len(self.moves)

    def reading_begins(self, intent):
        intent.must_know = set(self.outside_uses)

    def ami_goes(self, intent, version, ami_id, is_original, is_in_a_parameter):
        assert intent.kind == "prune", f"{intent.kind} removed an image"
        assert version not in self.pinned, "a pinned image was removed"
        assert version not in (self.latest, *self.stack[-1:]), "a channel's image was removed"
        assert not is_in_a_parameter, "an image that a parameter names was removed"
        assert not self.instances[ami_id], "the image of an instance was removed"
        known = [self.outside_uses.get(name) for name in intent.must_know]
        assert ami_id not in known, "an image was removed that an outsider used before the last reading"
        if version in self.existing and self.markers[version] <= 1:  # a rollback passes over what others have marked
            self._require_no_way_back(version, self.moments[intent.marked_at.get(version, -1) :])
        if is_original:
            self.existing.remove(version)
            self.reading_begins(intent)  # at the earliest: the next image is owed a reading of its own
        self.seen["original removed" if is_original else "copy removed"] += 1

    def _require_no_way_back(self, version, since_marked):
        def is_the_target(moment, gate):
            for other in moment.earlier():
                if other == version:
                    return not moment.has_failed(version, gate)
                if other in moment.existing and not moment.has_failed(other, gate):
                    return False
            return False

        for gate in self.gates:
            assert not all(is_the_target(moment, gate) for moment in since_marked), "a rollback's image was removed"
