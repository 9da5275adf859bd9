"""Removing temporary resources although listings lag and instances end slowly."""

import time
from collections.abc import Callable, Iterable

from bakery import aws
from bakery.aws import amis, instances, lag
from bakery.aws.leftovers import Leftover
from bakery.core import progress
from bakery.core.errors import BakeryError

# EC2 refuses to remove these until their instances have ended.
_NEEDED_BY_INSTANCES = ("volume", "address", "placement group", "security group")
# AuthFailure is how EC2 refuses an address that is still attached, and IncorrectState a volume that is changing.
_IN_USE = ("DependencyViolation", "InUse", "AuthFailure", "IncorrectState")
_IDS_IN_A_FILTER = 100


class NotTerminated(BakeryError):
    """AWS did not accept the termination of instances, so they are still billed."""


class Removal:
    """Removes what it is told of and what `listing` shows, each once, whatever a later listing says.

    EC2 deletes no security group that an instance is in. So as long as the group is among the items, an instance
    that no listing has shown yet keeps the removal going until one does.
    """

    def __init__(self, cloud: aws.Cloud, listing: Callable[[], list[Leftover]], known: Iterable[Leftover] = ()) -> None:
        self.cloud = cloud
        self.listing = listing
        self.waiting = list(known)
        self.removed: set[Leftover] = set()
        self._listed: set[Leftover] = set()  # in the latest listing
        self._ever_listed = {item for item in self.waiting if item.raw}
        self._ending: set[str] = set()  # instances whose termination was accepted
        self._terminated: set[str] = set()
        self._patience: dict[tuple[Leftover, bool], lag.Patience] = {}

    def look(self) -> None:
        """Take a listing, and add what is new in it to what waits for removal."""
        found = self.listing()
        self._listed = set(found)
        self._ever_listed |= self._listed
        for item in found:
            if item.kind == "instance" and item.raw["State"]["Name"] == "shutting-down":
                self._mark_removed(item)
            if item.kind == "instance" and item in self.removed and item.id not in self._terminated:
                self._ending.add(item.id)
            if item not in self.removed and item not in self.waiting:
                self.waiting.append(item)

    def terminate(self) -> None:
        """Terminate the instances known so far, which stops the bill. Returns once AWS has accepted that for each."""
        try:
            for _ in lag.rounds(self.cloud, float("inf")):
                machines = [item for item in self.waiting if item.kind == "instance"]
                if not machines:
                    return
                if len(machines) > 1:
                    self._terminate_together(machines)
                # One id that EC2 does not know fails the request for all, so each that is left gets its own.
                for machine in machines:
                    if machine not in self.removed:
                        self._try(machine)
                if self.removed.issuperset(machines):
                    return
        except aws.ERRORS as error:
            failure = aws.explain(error)
            ids = ", ".join(item.id for item in self.waiting if item.kind == "instance")
            raise NotTerminated(f"{ids} could not be terminated. {failure.message}", failure.remedy) from error

    def finish(self, seconds: float) -> bool:
        """Remove everything, and say whether all was gone in that time. It can be called again."""
        ends = time.monotonic() + seconds
        self.terminate()
        for _ in lag.rounds(self.cloud, seconds):
            self.look()
            if not self.waiting and not self._ending:
                return True
            self.terminate()
            for item in [item for item in self.waiting if item.kind not in _NEEDED_BY_INSTANCES]:
                self._try(item)
            if not self._await_termination(ends - time.monotonic()):
                return False
            for item in [item for item in self.waiting if item.kind in _NEEDED_BY_INSTANCES]:
                self._try(item)
        return not self.waiting and not self._ending

    def remainder(self) -> str:
        """What is left, as a sentence."""
        if self._ending:
            return f"AWS is still terminating {', '.join(sorted(self._ending))}."
        names = [f"the {item.kind} {item.id}" for item in self.waiting]
        return f"AWS has not yet let go of {', '.join(names)}."

    def _mark_removed(self, item: Leftover) -> None:
        self.removed.add(item)
        if item in self.waiting:
            self.waiting.remove(item)

    def _terminate_together(self, machines: list[Leftover]) -> None:
        with aws.tolerating(*lag.UNKNOWN, lag.UNTAGGED):
            self._terminate([machine.id for machine in machines])
            for machine in machines:
                self._mark_removed(machine)

    def _terminate(self, ids: list[str]) -> None:
        self.cloud.ec2.terminate_instances(InstanceIds=ids)
        self._ending.update(ids)

    def _await_termination(self, seconds: float) -> bool:
        """Whether the instances ended in that time. This polls nothing but DescribeInstances."""
        for _ in lag.rounds(self.cloud, seconds):
            if self._ending:
                states = self._states(sorted(self._ending))
                self._terminated |= {instance_id for instance_id, state in states.items() if state == "terminated"}
                # One that is not listed at all comes back through `look` if it was only hidden.
                self._ending = states.keys() - self._terminated
            if not self._ending:
                return True
        return False

    def _states(self, ids: list[str]) -> dict[str, str]:
        """The instances' states. It asks by a filter, which unlike a list of ids passes over unknown ones."""
        states = {}
        for start in range(0, len(ids), _IDS_IN_A_FILTER):
            wanted = {
                "instance-id": ids[start : start + _IDS_IN_A_FILTER],
                "instance-state-name": [*instances.LIVE, "terminated"],
            }
            for raw in instances.matching(self.cloud, wanted):
                states[raw["InstanceId"]] = raw["State"]["Name"]
        return states

    def _try(self, item: Leftover) -> None:
        """Make one attempt to delete the item."""
        try:
            self._delete(item)
        except aws.ClientError as error:
            if not self._is_over(item, error):
                return
        self._mark_removed(item)

    def _is_over(self, item: Leftover, error: Exception) -> bool:
        """Whether a refusal means that there is nothing to remove. Raises it if another try cannot help."""
        code = aws.code(error)
        if code.endswith(_IN_USE) and item.kind in _NEEDED_BY_INSTANCES:
            return False
        if code == "InvalidSnapshot.InUse":  # by an image that the listing did not show
            return True
        if code.endswith(lag.UNKNOWN):
            # It is gone, or else too new. An instance is too dear to be given up at the first answer.
            if item in self._ever_listed and item.kind != "instance":
                return True
            return self._has_waited(item, denied=False)
        if code != lag.UNTAGGED:
            raise error
        if not self._has_waited(item, denied=True):
            return False
        if self._is_listed(item):
            raise error
        return True

    def _has_waited(self, item: Leftover, denied: bool) -> bool:
        """Whether EC2 has refused the item in this way for longer than a lag could explain."""
        seconds = self.cloud.timing.longest_denial if denied else self.cloud.timing.longest_lag
        patience = self._patience.setdefault((item, denied), lag.Patience(seconds))
        return patience.is_spent()

    def _is_listed(self, item: Leftover) -> bool:
        if item.kind != "instance":
            return item in self._listed
        states = lag.until(self.cloud, lambda: self._states([item.id]), expected=False)
        if not states:
            return False
        return states.get(item.id, "terminated") not in ("shutting-down", "terminated")

    def _delete(self, item: Leftover) -> None:
        ec2 = self.cloud.ec2
        deleters: dict[str, Callable[[], object]] = {
            "instance": lambda: self._terminate([item.id]),
            "image": lambda: amis.deregister(self.cloud, item.raw or {"ImageId": item.id}),
            "snapshot": lambda: ec2.delete_snapshot(SnapshotId=item.id),
            "volume": lambda: ec2.delete_volume(VolumeId=item.id),
            "address": lambda: ec2.release_address(AllocationId=item.id),
            "placement group": lambda: ec2.delete_placement_group(GroupName=item.id),
            "key pair": lambda: ec2.delete_key_pair(KeyName=item.id),
            "launch template": lambda: ec2.delete_launch_template(LaunchTemplateId=item.id),
            "security group": lambda: ec2.delete_security_group(GroupId=item.id),
        }
        deleters[item.kind]()


def remove_all(
    cloud: aws.Cloud, listing: Callable[[], list[Leftover]], timeout: float = 2 * 3600, known: Iterable[Leftover] = ()
) -> set[Leftover]:
    """Remove what is known and what the listing shows, and give what went. Warns of what is slow to go."""
    removal = Removal(cloud, listing, known)
    if not removal.finish(timeout):
        progress.warn(f"{removal.remainder()} Sweep again later to free the rest.")
    return removal.removed
