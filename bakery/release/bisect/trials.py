"""The trials of a bisection: each is made once and noted, and a control shows that the nodes are not to blame."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from bakery.bake import mixes
from bakery.checks import stored
from bakery.checks.stored import GateChecks
from bakery.core import progress, redact, times
from bakery.registry.bisections import Purpose, Step
from bakery.registry.images import Image, order
from bakery.release.bisect.causes import Mix, OutOfBakes
from bakery.release.bisect.journal import Journal
from bakery.release.bisect.judges import ByCommand, Judge, Ruling, SickNodes, Subject
from bakery.release.bisect.nodes import DidNotComeUp, Nodes
from bakery.release.bisect.span import Span

Trial = Callable[[Purpose], Step]


@dataclass
class Trials:
    """Tries versions and mixes, unless the journal already has the answer."""

    span: Span
    judge: Judge
    nodes: Nodes
    journal: Journal
    most_bakes: int
    release_nodes: bool  # end them before each bake
    _repeats: list[tuple[Step, Trial]] = field(default_factory=list)  # how to make each step again

    def of_version(self, image: Image) -> Step:
        def trial(purpose: Purpose) -> Step:
            started = time.monotonic()
            return self._note(purpose, image.version, None, self._rule(image, self._checks(image)), started)

        is_an_end = image in (self.span.good, self.span.bad)
        return self._once(image.version, None, trial, "end" if is_an_end else "version")

    def of_mix(self, mixer: mixes.Mixer, last_good: Image, mix: Mix) -> Step:
        names = [change.name for change in mixer.changes if change.name in mix]

        def trial(purpose: Purpose) -> Step:
            if purpose == "mix" and self._bakes_on(last_good) >= self.most_bakes:
                raise OutOfBakes
            started = time.monotonic()
            try:
                baked = self._bake(mixer, names)
            except mixes.MixFailed as error:
                # Every version passed its own bake and boot test, so this is another fault than the one sought.
                ruling = Ruling("skip", f"Its {error.stage} failed. {error.message}")
                return self._note(purpose, last_good.version, names, ruling, started, on_nodes=False)
            return self._note(purpose, last_good.version, names, self._rule(baked.image, baked.checks), started)

        return self._once(last_good.version, names, trial, "mix")

    def is_confirmed(self) -> bool:
        """Whether the bad trials that the answer rests on stand. If one does not, the search has to be made again.

        Nodes that fall sick make every later image look bad. A good trial on them afterwards rules that out, as does
        the same result on other nodes.
        """
        for step, repeat in reversed(self._repeats):
            if self._is_in_doubt(step) and not self._stands(step, repeat):
                progress.warn(f"{step.subject} is good on other nodes, so its bad trial does not count.")
                self.journal.discard([step])
                return False
        return True

    def _stands(self, doubted: Step, repeat: Trial) -> bool:
        if doubted.nodes and doubted.nodes == self.nodes.ids:
            if self.nodes.swap_to(self.span.good):
                self._try_good_again()
                return True
            self.nodes.end()  # GOOD cannot be put on them, so other nodes have to show the same
        return repeat("control").outcome != "good"

    def _once(self, version: str, changes: list[str] | None, trial: Trial, purpose: Purpose) -> Step:
        made = [step for step in self._counted() if (step.version, step.changes) == (version, changes)]
        step = made[0] if made else trial(purpose)
        self._repeats.append((step, trial))
        return step

    def _counted(self) -> list[Step]:
        return [step for step in self.journal.steps if not step.discarded]

    def _bakes_on(self, last_good: Image) -> int:
        """Mixes of a version that sick nodes had got blamed do not count."""
        return len([step for step in self._counted() if step.purpose == "mix" and step.version == last_good.version])

    def _bake(self, mixer: mixes.Mixer, names: list[str]) -> mixes.Trial:
        if self.release_nodes:
            self.nodes.end()
        else:
            self.nodes.idle_for(2 * mixer.estimate().seconds)
        baked = mixer.bake(names, self.journal.id)
        self.journal.charge(0 if baked.reused else baked.cost)
        return baked

    def _checks(self, image: Image) -> GateChecks:
        if isinstance(self.judge, ByCommand):
            return GateChecks([], [])
        return stored.for_gate(self.span.record, image.recipe, image.version)

    def _rule(self, image: Image, checks: GateChecks) -> Ruling:
        try:
            ruling = self._rule_once(image, checks)
            if ruling.is_doubtful:
                progress.warn(f"{ruling.detail} That may be due to a node, so {image.name} is tried again.")
                ruling = self._rule_once(image, checks)
        except SickNodes:
            self._discard_bad_trials_here()
            raise
        return ruling

    def _rule_once(self, image: Image, checks: GateChecks) -> Ruling:
        try:
            cluster = self.nodes.put(image)
        except DidNotComeUp as failure:
            return Ruling("bad", str(failure), is_doubtful=failure.is_partial)
        counted = self._counted()
        subject = Subject(image, checks, self.span.good, counted[0].value if counted else None, self.journal.log)
        with progress.step(f"Try {image.name}"):
            return self.judge.judge(cluster, subject)

    def _note(
        self,
        purpose: Purpose,
        version: str,
        changes: list[str] | None,
        ruling: Ruling,
        started: float,
        on_nodes: bool = True,
    ) -> Step:
        step = Step(
            purpose=purpose,
            version=version,
            changes=changes,
            outcome=ruling.outcome,
            detail=redact.text(ruling.detail),
            value=ruling.value,
            ratio=ruling.ratio,
            nodes=self.nodes.last_tried if on_nodes else [],
            when=times.iso(),
            seconds=round(time.monotonic() - started, 1),
            discarded=False,
        )
        self.journal.add(step)
        progress.note(f"Trial {len(self.journal.steps)}: {step.subject}: {step.outcome}. {step.detail}")
        return step

    def _is_in_doubt(self, step: Step) -> bool:
        """Whether a trial was bad, no narrower bad one has taken its place, and no later one vouches for it."""
        counted = self._counted()
        if step.outcome != "bad" or step not in counted:
            return False
        if any(other.outcome == "bad" and _is_narrower(other, step) for other in counted):
            return False
        return not any(_vouches_for(step, later) for later in counted[counted.index(step) + 1 :])

    def _try_good_again(self) -> None:
        good = self.span.good
        started = time.monotonic()
        control = self._note("control", good.version, None, self._rule(good, self._checks(good)), started)
        if control.outcome == "bad":
            self._discard_bad_trials_here()
            raise SickNodes(f"GOOD, {good.name}, now fails on these nodes too. {control.detail}")

    def _discard_bad_trials_here(self) -> None:
        """Those since the last good one on the present nodes may all be the nodes' doing."""
        doubted = []
        for step in reversed(self._counted()):
            if _is_good_on(step, self.nodes.ids):
                break
            if step.nodes == self.nodes.ids:
                doubted.append(step)
        self.journal.discard(doubted)


def _is_good_on(step: Step, nodes: list[str]) -> bool:
    return step.outcome == "good" and step.nodes == nodes


def _is_narrower(one: Step, other: Step) -> bool:
    """Whether the other image has all that this one has gained since GOOD, and more."""
    if one.version != other.version:
        return order(one.version) < order(other.version)
    return other.changes is not None and one.changes is not None and set(one.changes) < set(other.changes)


def _vouches_for(bad: Step, later: Step) -> bool:
    if _is_good_on(later, bad.nodes):
        return True
    return later.purpose == "control" and (later.nodes == bad.nodes or later.subject == bad.subject)
