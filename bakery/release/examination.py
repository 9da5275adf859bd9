"""What a gate does on its nodes: their health, the image's checks, the benchmark, and the comparison with `stable`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bakery.aws import network
from bakery.bench import merging
from bakery.checks import stored
from bakery.checks.stored import GateChecks
from bakery.cluster import health, request
from bakery.cluster.cluster import Cluster
from bakery.cluster.health import NodeReport
from bakery.core import progress
from bakery.core.errors import BakeryError, NoCapacity, Outage
from bakery.recipe.gate import Gate
from bakery.registry.images import Image
from bakery.registry.pointers import STABLE
from bakery.registry.record import Record
from bakery.registry.results import Result
from bakery.registry.verdicts import NodeCheck, NodeHealth
from bakery.release import blame, node_checks, node_faults, pairing
from bakery.release.baselines import Baselines
from bakery.release.blame import Fault
from bakery.release.judge import Judgement, judge
from bakery.release.pairing import BrokenThere, CannotPair, Pairing
from bakery.release.turns import Turns
from bakery.remote.fleet import NodeFailure

# Looks for the faults of the image that the nodes are running, which it is given.
Inspection = Callable[[Image], list[Fault]]


@dataclass(frozen=True)
class Findings:
    """A judgement, with all that led to it."""

    judgement: Judgement
    checks: list[NodeCheck] = field(default_factory=list)
    result: Result | None = None
    health: list[NodeHealth] = field(default_factory=list)
    cost: float | None = None


def examine(
    cluster: Cluster,
    gate: Gate,
    image: Image,
    reference: Image | None,
    checks: GateChecks,
    *,
    baselines: Callable[[Result], Baselines] = lambda result: Baselines(),
    own: bool = False,
    title: str = STABLE,
) -> Findings:
    """Judge the image that the cluster runs against `reference`, and store nothing. Either may be left running.

    A cluster that is the gate's `own` is charged from its launch, and its time limit is extended as needed.
    `title` is what the sentences call `reference`.
    """
    turns = Turns(cluster, gate, own)
    examination = _Examination(turns, image, reference, checks, baselines, _efa_devices_per_node(cluster), title)
    try:
        judgement = examination.run()
    except NodeFailure as error:
        judgement = Judgement("failed", [error.message])
    cost = turns.cost()
    result = examination.result
    if result:
        merging.gather_logs(result, turns.results)
        result = result.model_copy(update={"cost": cost})
    nodes = node_faults.for_verdict(examination.reports, examination.under_stable)
    return Findings(judgement, examination.checked, result, nodes, cost)


def _efa_devices_per_node(cluster: Cluster) -> int:
    instance_type = cluster.nodes[0].instance_type  # a gate's nodes are all of one type
    layout = request.interface_layout(network.describe_type(cluster.cloud, instance_type))
    return sum(kind.startswith("efa") for _, _, kind in layout)


@dataclass
class _Examination:
    turns: Turns
    image: Image
    stable: Image | None
    checks: GateChecks
    baselines: Callable[[Result], Baselines]
    efa_devices: int
    title: str
    # What has been found so far:
    reports: list[NodeReport] = field(default_factory=list)
    checked: list[NodeCheck] = field(default_factory=list)
    result: Result | None = None
    under_stable: list[Fault] | None = None

    @property
    def cluster(self) -> Cluster:
        return self.turns.cluster

    @property
    def gate(self) -> Gate:
        return self.turns.gate

    @property
    def ranks(self) -> list[int]:
        return [node.rank for node in self.cluster.nodes]

    def run(self) -> Judgement:
        """Each step ends the gate if it finds a fault, since a figure from such nodes is not worth paying for."""
        self.reports = node_faults.examine_health(self.cluster, self.gate)
        if faults := node_faults.of_health(self.reports):
            return self._whose_fault(faults, self._inspect_health)

        try:
            self.checked = node_checks.run(self.cluster, self.checks, self.efa_devices)
        except NodeFailure as error:
            return self._after_a_break(Judgement("failed", [error.message]), self._inspect_checks)
        faults = node_faults.of_checks(self.checked)
        if any(blame.is_everywhere(fault.kind, faults, self.ranks) for fault in faults):
            return blame.of_the_image(faults)
        if faults:
            return self._whose_fault(faults, self._inspect_checks)

        judgement, self.result = self._measure()
        if self.result.problems:
            return self._after_a_break(judgement, self._inspect_under_load)
        return judgement

    def _measure(self) -> tuple[Judgement, Result]:
        first = self.turns.measure(self.image)
        baselines = replace(self.baselines(first), title=self.title)
        stable = self.stable
        if stable is None or not pairing.is_called_for(self.gate, first, self.efa_devices, baselines):
            return judge(self.gate, first, self.efa_devices, baselines), first
        progress.note(f"Comparing {self.image.name} with {stable.name} on the same nodes.")
        comparison = Pairing(
            self.gate,
            self.efa_devices,
            stable.version,
            candidates_turn=lambda: self.turns.measure_for_a_pair(self.image),
            stables_turn=lambda: self._measure_stable(stable),
            own_nodes=self.turns.own,
            title=self.title,
        )
        return comparison.run(first, baselines)

    def _measure_stable(self, stable: Image) -> Result:
        try:
            return self.turns.measure_for_a_pair(stable)
        except (NoCapacity, Outage):
            raise
        except BakeryError as error:  # as when it has traffic control that is in the way of the gate's cap
            raise CannotPair(f"{stable.name} could not be measured. {error.message}") from error

    def _after_a_break(self, judgement: Judgement, inspect: Inspection) -> Judgement:
        """Some faults of a node show only under load, so look at its health again."""
        self.reports = health.probe(self.cluster)
        faults = node_faults.of_probes(self.reports)
        if not faults:
            return judgement
        blamed = self._whose_fault(faults, inspect)
        if blamed.status == "failed":
            return replace(blamed, reasons=[*judgement.reasons, *blamed.reasons])
        return replace(blamed, reasons=[*blamed.reasons, f"The run broke: {' '.join(judgement.reasons)}"])

    def _whose_fault(self, faults: list[Fault], inspect: Inspection) -> Judgement:
        """Look for the faults under `stable` on the same nodes."""
        if node_faults.has_a_silent_node(faults) and (why := self.cluster.taken_away()):
            raise NoCapacity(f"The gate was cut short: {why}.", "Run it again.")
        if self.gate.compare == "stored":
            return blame.without_stable(faults, "With `compare: stored`, stable is not tried on the nodes.")
        stable = self.stable
        if stable is None or stable.ami_id == self.image.ami_id:
            other = "other stable image" if self.title == STABLE else "other image"
            return blame.without_stable(faults, f"There is no {other} to try on the nodes.")
        progress.note(f"Trying {stable.name} on the same nodes, to see whose fault that is.")
        try:
            self.turns.put(stable, await_gpus=False)
            self.under_stable = inspect(stable)
        except (NoCapacity, Outage):
            raise
        except (CannotPair, BakeryError) as error:  # as when its stored checks are damaged
            down = error.ranks if isinstance(error, BrokenThere) else ()
            why = f"{self.title.capitalize()} could not be tried on the nodes. {error}"
            return blame.where_stable_is_down(faults, down, len(self.ranks), why)

        in_words = f"{self.title} {stable.version}"
        suspects = blame.not_shown_by_stable(faults, self.under_stable, self.ranks)
        if not suspects:
            return blame.shared_with_stable(faults, in_words)
        if any(blame.is_everywhere(fault.kind, suspects, self.ranks) for fault in suspects):
            return blame.only_the_images(suspects, in_words)
        # A swap is also a reboot, which by itself cures many a sick node. So the image has to show the fault again.
        try:
            self.turns.put(self.image, await_gpus=False)
        except CannotPair as error:
            return blame.without_stable(faults, f"The image could not be tried there again. {error}")
        again = blame.not_shown_by_stable(inspect(self.image), self.under_stable, self.ranks)
        if recurring := blame.recurring(suspects, again):
            return blame.only_the_images(recurring, in_words)
        return blame.gone_after_a_boot(faults, in_words)

    def _inspect_health(self, image: Image) -> list[Fault]:
        return node_faults.of_health(node_faults.examine_health(self.cluster, self.gate))

    def _inspect_checks(self, image: Image) -> list[Fault]:
        if faults := self._inspect_health(image):
            return faults
        checks = self.checks
        if image.ami_id != self.image.ami_id:
            checks = stored.for_gate(Record(self.cluster.cloud.in_region(image.home)), image.recipe, image.version)
        try:
            return node_faults.of_checks(node_checks.run(self.cluster, checks, self.efa_devices))
        except NodeFailure:
            if faults := node_faults.of_probes(health.probe(self.cluster)):
                return faults
            raise

    def _inspect_under_load(self, image: Image) -> list[Fault]:
        if faults := self._inspect_health(image):
            return faults
        self.turns.measure(image)
        return node_faults.of_probes(health.probe(self.cluster))
