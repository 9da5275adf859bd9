"""What tells a good image from a bad one: the user's command, or a gate that is paired against GOOD."""

from dataclasses import dataclass
from pathlib import Path

from bakery.bench import user_command
from bakery.bench.suites import command as command_suite
from bakery.checks.stored import GateChecks
from bakery.cluster import health
from bakery.cluster.cluster import Cluster
from bakery.core import lines
from bakery.core.errors import NoCapacity
from bakery.core.files import Json
from bakery.recipe.gate import Benchmark, Gate
from bakery.registry.bisections import Outcome
from bakery.registry.images import Image
from bakery.release import examination, node_faults, ratio
from bakery.release.baselines import Baseline, Baselines
from bakery.remote import fleet

_CANNOT_TELL = 125  # as for `git bisect run`
_OUTCOMES: dict[str, Outcome] = {"passed": "good", "failed": "bad", "untested": "skip"}


class SickNodes(NoCapacity):
    """The nodes are at fault, so no trial on them says anything about an image."""


@dataclass(frozen=True)
class Subject:
    """An image that the cluster runs, with what a judge may need to know."""

    image: Image
    checks: GateChecks
    good: Image
    goods_figure: float | None  # from the first trial
    log: Path

    @property
    def is_good_itself(self) -> bool:
        return self.image == self.good


@dataclass(frozen=True)
class Ruling:
    """What a judge makes of an image. One that `is_doubtful` may be due to a node, and has to happen twice."""

    outcome: Outcome
    detail: str
    value: float | None = None
    ratio: float | None = None
    is_doubtful: bool = False


@dataclass(frozen=True)
class ByCommand:
    """The user's command: exit 0 is good, 125 cannot tell, and all else is bad."""

    options: Benchmark
    usual_turns = 1  # of one swap and one run each
    most_turns = 2

    @property
    def title(self) -> str:
        command = self.options.command
        assert command
        sent = f", with {', '.join(command.files)} from this folder" if command.files else ""
        return f"the command `{command.shown}`{sent}"

    @property
    def identity(self) -> Json:
        """What makes a bisection with another judge another bisection."""
        return self.options.model_dump()

    def judge(self, cluster: Cluster, subject: Subject) -> Ruling:
        outcome = self._run(cluster, subject)
        if outcome.lost and (why := cluster.taken_away()):
            raise NoCapacity(f"The trial of {subject.image.name} was cut short: {why}.")
        if outcome.exit_code == _CANNOT_TELL:
            return Ruling("skip", f"The command exited {_CANNOT_TELL}, so it cannot tell.")
        if outcome.ok and not subject.is_good_itself:
            return Ruling("good", "The command exited 0.")

        faults = node_faults.of_probes(health.probe(cluster))
        findings = [fault.sentence for fault in faults]
        is_hardware = any(fault.points_at_node for fault in faults)
        is_on_some_nodes = 0 < len({fault.rank for fault in faults}) < len(cluster.nodes)
        if subject.is_good_itself and (is_hardware or (is_on_some_nodes and not outcome.ok)):
            raise SickNodes(" ".join(findings))
        if outcome.ok:
            return Ruling("good", " ".join(["The command exited 0.", *findings]))
        detail = " ".join([command_suite.failure(outcome), *findings])
        return Ruling("bad", detail, is_doubtful=is_hardware or outcome.lost)

    def _run(self, cluster: Cluster, subject: Subject) -> fleet.Outcome:
        options = self.options
        assert options.command
        with subject.log.open("a", encoding="utf-8", buffering=1) as log:
            print(f"==> {subject.image.name}", file=log)
            return user_command.run(
                cluster,
                options.command,
                options.timeout_seconds,
                options.env,
                lambda node, line, is_error: lines.log(line, log),
            )


@dataclass(frozen=True)
class ByGate:
    """A gate, with GOOD in the place of `stable`. It stores no result and no verdict."""

    name: str
    options: Gate
    usual_turns = ratio.LEAST_PAIRS + 1

    @property
    def most_turns(self) -> int:
        return self.options.max_pairs + 3  # two more tell a node's fault from the image's

    @property
    def title(self) -> str:
        return f"the gate `{self.name}` ({self.options.suite}), with GOOD in the place of stable"

    @property
    def identity(self) -> Json:
        """What makes a bisection with another judge another bisection."""
        return {"name": self.name, **self.options.model_dump()}

    def judge(self, cluster: Cluster, subject: Subject) -> Ruling:
        # Stored figures are from other nodes. GOOD's own in this bisection is for where a swap is refused.
        paired = self.options.model_copy(update={"compare": "paired"})
        baselines = Baselines()
        reference = None if subject.is_good_itself else subject.good
        if reference and subject.goods_figure:
            baselines = Baselines(Baseline(reference.version, subject.goods_figure))
        findings = examination.examine(
            cluster,
            paired,
            subject.image,
            reference,
            subject.checks,
            baselines=lambda result: baselines,
            own=True,
            title="the good version",
        )
        judgement = findings.judgement
        reasons = judgement.reasons
        if judgement.status == "passed":  # its figure and its comparison; what a pass proves of EFA is beside the point
            reasons = [*reasons[: 2 if reference else 1], *judgement.warnings]
        detail = " ".join(reasons)
        if judgement.cause == "node":
            raise SickNodes(detail)
        value = findings.result.value if findings.result else None
        comparison = judgement.comparison
        return Ruling(_OUTCOMES[judgement.status], detail, value, comparison.ratio if comparison else None)


Judge = ByCommand | ByGate


def longest_run_seconds(judge: Judge) -> float:
    """The time after which one turn of an image is stopped."""
    return judge.options.timeout_seconds * judge.options.repeats
