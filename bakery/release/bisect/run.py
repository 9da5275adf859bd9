"""One run of `bakery bisect`: show the plan, search, store the answer, and leave nothing behind."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bakery import aws, tracking
from bakery.aws import instances, leftovers, tags
from bakery.aws.lease import Lease
from bakery.bake import mixes
from bakery.core import interrupts, progress, times
from bakery.core.errors import BakeryError
from bakery.registry import admission, bisections, claims
from bakery.registry.bisections import Bisection
from bakery.release.bisect import conclusion, journal, judges, nodes, plan, search, span, wandb_run
from bakery.release.bisect.journal import Journal, Progress
from bakery.release.bisect.judges import SickNodes
from bakery.release.bisect.nodes import Nodes
from bakery.release.bisect.plan import Plan
from bakery.release.bisect.request import Request, judge_for
from bakery.release.bisect.trials import Trials

_GOING_ON = "The same command goes on from the last finished trial."


def prepare(cloud: aws.Cloud, request: Request) -> Plan:
    """The plan for a request, which costs nothing."""
    versions = span.find(cloud, request.good, request.bad)
    return plan.make(cloud, request, versions, judge_for(cloud, request, versions))


def run(cloud: aws.Cloud, planned: Plan, confirm: Callable[[], None]) -> Bisection:
    """Carry a plan out, or go on with it. `confirm` is called before anything is changed, and may raise."""
    with journal.claimed(cloud, planned.question) as path, interrupts.interruptible(), aws.explained():
        earlier = _earlier(path, planned.request.restart)
        if earlier and not planned.request.restart:
            progress.note(f"Going on after {len(earlier.steps)} trials of an earlier run. --restart begins afresh.")
        confirm()
        if earlier:
            _end_killed_bakes(cloud, earlier)
        if earlier and planned.request.restart:
            _clean_up(cloud, _nodes(cloud, planned, earlier), earlier)
            earlier = None
        current = earlier or Journal(path, Progress.new())
        current.save()  # first, so that a run after `kill -9` finds the cluster and the trial images by its id
        bisection = _search_and_clean_up(cloud, planned, current)
    tracking.record(cloud.settings, wandb_run.of(bisection))
    return bisection


def _earlier(path: Path, restart: bool) -> Journal | None:
    try:
        return journal.read(path)
    except BakeryError:
        if not restart:
            raise
        return None


def _end_killed_bakes(cloud: aws.Cloud, earlier: Journal) -> None:
    """Free the builder, and all else, of a bake that `kill -9` has cut short. It would run until its own limit."""
    unfinished = {f"tag:{tags.BISECTION}": earlier.id, f"tag:{tags.STATE}": tags.BUILDING}
    found = [*instances.matching(cloud, unfinished), *leftovers.unready_images(cloud, unfinished)]
    for lease_id in {tags.of(raw)[tags.LEASE] for raw in found}:
        Lease(cloud, times.now(), lease_id, is_registered=admission.is_recorded).try_release(thorough=True)


def _nodes(cloud: aws.Cloud, planned: Plan, current: Journal) -> Nodes:
    spec = replace(planned.spec, name=nodes.cluster_name(current.id))
    return Nodes(cloud, spec, planned.span.good, judges.longest_run_seconds(planned.judge), current.charge)


def _search_and_clean_up(cloud: aws.Cloud, planned: Plan, current: Journal) -> Bisection:
    cluster = _nodes(cloud, planned, current)
    trials = Trials(planned.span, planned.judge, cluster, current, planned.most.bakes, planned.request.release_nodes)
    try:
        with ExitStack() as held:
            for image in planned.span.images:
                held.enter_context(claims.holding(cloud, image))
            held.callback(_clean_up, cloud, cluster, current)
            cluster.take_over()
            answer = search.run(planned, trials)
            # Before the nodes are ended, which may be slow or fail.
            bisection = conclusion.document(planned, current, answer, current.cost_with(cluster.cost()), cloud.caller)
            _store(planned, bisection)
    except search.WrongEnd:
        current.delete()  # whoever mends the command's surroundings wants the ends tried again
        raise
    except SickNodes as error:
        cause = f"The nodes are at fault, so no version is blamed. {error.message}"
        raise SickNodes(cause, f"{_GOING_ON} It launches other nodes.") from None
    except BaseException:
        progress.note(_GOING_ON)
        raise
    finally:
        if current.log.exists():
            progress.note(f"The command's output is in {current.log}.")
    if not answer.cause.is_cut_short:
        current.delete()
    return bisection


def _store(planned: Plan, bisection: Bisection) -> None:
    """An answer that has been paid for is printed even if it cannot be stored."""
    try:
        bisections.add(planned.span.record, bisection)
    except aws.FAILURES as error:
        progress.warn(f"The result is not stored in the record. {aws.explain(error).message}")


def _clean_up(cloud: aws.Cloud, cluster: Nodes, current: Journal) -> None:
    """The nodes first, since they cost the most."""
    try:
        cluster.end()
    finally:
        try:
            with interrupts.shielded():
                mixes.remove(cloud, current.id)
        except aws.FAILURES as error:
            progress.warn(
                f"Trial images may be left, for `bakery sweep` once they expire. {aws.explain(error).message}"
            )
