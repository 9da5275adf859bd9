"""What a bisection will do and may cost. This reads, and refuses what it can; it makes nothing."""

from dataclasses import dataclass
from itertools import pairwise

from bakery import aws
from bakery.aws import prices
from bakery.bake import mixes
from bakery.cluster import launch_plan, model
from bakery.cluster.model import ClusterSpec
from bakery.core import times
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.units import dollars
from bakery.registry.images import Image
from bakery.release.bisect import causes, halving, judges
from bakery.release.bisect.judges import Judge
from bakery.release.bisect.request import Request
from bakery.release.bisect.span import Span

# Nothing tells beforehand how long a swap and a run will take, so the plan says that it assumes this.
_ASSUMED_TURN_SECONDS = 600
_ENDS = 2
_MOST_CONTROLS = 2
_MOST_VERSIONS_SHOWN = 12
_MOST_WARNINGS = 8


@dataclass(frozen=True)
class Work:
    """So many trials and bakes, and their price in US dollars if that is known."""

    trials: int
    bakes: int
    cost: float | None


@dataclass(frozen=True)
class Plan:
    """A request with its versions, judge and nodes settled."""

    request: Request
    span: Span
    judge: Judge
    spec: ClusterSpec  # its name and time limit are still to be given
    instance_type: str
    mixers: dict[Image, mixes.Mixer | mixes.CannotMix]  # for each version, its changes since the one before
    hourly: float | None  # the price of all the nodes

    @property
    def question(self) -> Json:
        """What a run must share with an earlier one to go on from it. The zone and the market may differ."""
        ends = [self.span.good.ami_id, self.span.bad.ami_id]
        return {"ends": ends, "judge": self.judge.identity, "instance_type": self.instance_type}

    @property
    def most_changes(self) -> int:
        return max((len(mixer.changes) for mixer in self._usable_mixers), default=0)

    @property
    def bake(self) -> mixes.Estimate:
        """The longest of the bakes that may be needed."""
        estimates = [mixer.estimate() for mixer in self._usable_mixers]
        return max(estimates, key=lambda estimate: estimate.seconds, default=mixes.Estimate(0, 0))

    @property
    def usual(self) -> Work:
        """The most that it takes if one change is the cause, and every trial can tell."""
        needed = causes.bakes_for_one(self.most_changes)
        bakes = min(needed, self.most.bakes)
        # Among three changes or more, the mix of all but the cause is the control, or else has been tried before.
        controls = 0 if self.most_changes > 2 and bakes == needed else 1
        if self.request.release_nodes:
            controls = _MOST_CONTROLS
        trials = _ENDS + halving.trials_for(len(self.span.images) - 1) + bakes + controls
        return self._work(trials, bakes, self.judge.usual_turns * _ASSUMED_TURN_SECONDS)

    @property
    def most(self) -> Work:
        """The most that it takes on sound nodes: every version, every bake that is allowed, and two controls."""
        bakes = self.request.max_bakes
        if bakes is None or self.most_changes < 2:
            bakes = causes.bakes_to_allow(self.most_changes)
        trials = len(self.span.images) + bakes + _MOST_CONTROLS
        return self._work(trials, bakes, self.judge.most_turns * _ASSUMED_TURN_SECONDS)

    @property
    def _usable_mixers(self) -> list[mixes.Mixer]:
        return [mixer for mixer in self.mixers.values() if isinstance(mixer, mixes.Mixer)]

    @property
    def _idle_cost(self) -> float | None:
        """What the nodes cost while they wait for one bake."""
        if self.request.release_nodes:
            return 0
        return None if self.hourly is None else self.hourly * self.bake.seconds / 3600

    def _work(self, trials: int, bakes: int, trial_seconds: float) -> Work:
        if self.hourly is None or self._idle_cost is None or (bakes and self.bake.cost is None):
            return Work(trials, bakes, None)
        cost = trials * trial_seconds / 3600 * self.hourly + bakes * ((self.bake.cost or 0) + self._idle_cost)
        return Work(trials, bakes, round(cost, 2))

    def warnings(self) -> list[str]:
        """What may keep the cause from being found, once for each reason. Those of the oldest versions come first."""
        found: dict[str, str] = {}
        for image, mixer in self.mixers.items():
            reasons = mixer.warnings() if isinstance(mixer, mixes.Mixer) else [mixer.message]
            for reason in reasons:
                found.setdefault(reason, f"If {image.version} is the first bad version: {reason}")
        warnings = list(found.values())
        if len(warnings) > _MOST_WARNINGS:
            more = len(warnings) - _MOST_WARNINGS
            return [*warnings[:_MOST_WARNINGS], f"There are {more} more such warnings about later versions."]
        return warnings

    def summary(self) -> Json:
        return {
            "recipe": self.span.good.recipe,
            "good": self.span.good.version,
            "bad": self.span.bad.version,
            "versions": [image.version for image in self.span.images],
            "left_out": [each.plain() for each in self.span.left_out],
            "judge": self.judge.title,
            "nodes": self.spec.size,
            "instance_type": self.instance_type,
            "hourly": self.hourly,
            "most_changes": self.most_changes,
            "usual": vars(self.usual),
            "most": vars(self.most),
            "warnings": self.warnings(),
        }

    def lines(self) -> list[str]:
        """The plan as the user sees it."""
        span, usual, most = self.span, self.usual, self.most
        lines = [f"Plan: bisect {span.good.recipe} from {span.good.version} (good) to {span.bad.version} (bad)"]
        lines.append(f"  Versions: {self._versions_in_words()}")
        for reason in dict.fromkeys(each.reason for each in span.left_out):
            versions = [each.version for each in span.left_out if each.reason == reason]
            lines.append(f"  Left out: {_listed(versions)} ({reason})")
        lines.append(f"  Judge:    {self.judge.title}")
        price = "" if self.hourly is None else f", {dollars(self.hourly)} an hour in all"
        lines.append(f"  Nodes:    {self.spec.size} of {self.instance_type}{price}")
        lines.append(f"  Trials:   up to {usual.trials} if one change is the cause; at most {most.trials}")
        lines.append(f"  Bakes:    {self._bakes_in_words()}")
        lines.append(f"  Cost:     {self._cost_in_words()}")
        if most.bakes and self._idle_cost and not self.spec.capacity_reservation:
            waiting = f"The nodes wait during each bake, for about {dollars(self._idle_cost)}."
            lines.append(f"            {waiting} --release-nodes ends them instead.")
        longest = times.human(judges.longest_run_seconds(self.judge))
        lines.append(f"  Timeout:  {longest} for each run")
        return lines

    def _versions_in_words(self) -> str:
        between = [image.version for image in self.span.images[1:-1]]
        if not between:
            return "none between them"
        return f"{len(between)} between them: {_listed(between)}"

    def _bakes_in_words(self) -> str:
        if not self.most.bakes:
            return "none"
        each = f"each about {times.human(self.bake.seconds)}"
        changes = f"a version has up to {self.most_changes} changes"
        return f"up to {self.usual.bakes} if one change is the cause; at most {self.most.bakes}; {each} ({changes})"

    def _cost_in_words(self) -> str:
        if self.usual.cost is None or self.most.cost is None:
            return "unknown, since there is no price for the nodes or the builder"
        assumed = f"if a swap and a run take {times.human(_ASSUMED_TURN_SECONDS)}"
        return f"about {dollars(self.usual.cost)}, and {dollars(self.most.cost)} for the most trials, {assumed}"


def _listed(versions: list[str]) -> str:
    if len(versions) > _MOST_VERSIONS_SHOWN:
        return f"{len(versions)} from {versions[0]} to {versions[-1]}"
    return ", ".join(versions)


def make(cloud: aws.Cloud, request: Request, span: Span, judge: Judge) -> Plan:
    """Plan a bisection. A launch that could not work is refused here."""
    place = request.place
    spec = ClusterSpec(
        "bisect",
        span.good.ami_id,
        model.groups(judge.options.nodes, judge.options.instance_type, ()),
        zone=place.zone,
        spot=place.spot,
        capacity_reservation=place.capacity_reservation,
    )
    launch = launch_plan.make(cloud, spec, span.good)
    launch.preview()
    [ec2_type] = launch.ec2_types.values()
    instance_type = ec2_type["InstanceType"]
    hourly = prices.of_instances(cloud, [instance_type] * spec.size, 3600, place.spot)
    mixers = {newer: _mixer(cloud, older, newer) for older, newer in pairwise(span.images)}
    return Plan(request, span, judge, spec, instance_type, mixers, hourly)


def _mixer(cloud: aws.Cloud, older: Image, newer: Image) -> mixes.Mixer | mixes.CannotMix:
    if older.home != cloud.region:
        remedy = f"Run `bakery bisect {older.name} {newer.name} --region {older.home}`."
        return mixes.CannotMix(f"Mixes are baked only in {older.home}, which baked the images.", remedy)
    try:
        return mixes.between(cloud, older, newer)
    except BakeryError as error:  # a damaged record must not keep the version from being found
        return mixes.CannotMix(error.message, error.remedy)
