"""Whose fault it is when something is wrong on a node of the gate: the node's, or the image's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from bakery.release.judge import Judgement

_ON_OTHER_NODES = "Run the gate again, on other nodes."


@dataclass(frozen=True)
class Fault:
    """Something that is wrong on one node, under one image."""

    rank: int
    kind: str  # the same for the same fault under another image
    sentence: str  # it names the node
    points_at_node: bool = False  # what to believe if `stable` cannot be tried


def without_stable(faults: Sequence[Fault], why: str) -> Judgement:
    """The judgement where `stable` could not be tried on the nodes, for the reason `why`."""
    suspect_ranks = {fault.rank for fault in faults if fault.points_at_node}
    images = [fault for fault in faults if fault.rank not in suspect_ranks]
    if images:
        return Judgement("failed", [*_sentences(images), why])
    return _nodes_fault(faults, f"That points at the node, so the image is not blamed. {why}")


def where_stable_is_down(faults: Sequence[Fault], down: Collection[int], nodes: int, why: str) -> Judgement:
    """The judgement where `stable` did not come up on the ranks `down`. If it did on others, those nodes are sick."""
    if len(down) < nodes:
        faults = [replace(fault, points_at_node=True) if fault.rank in down else fault for fault in faults]
    return without_stable(faults, why)


def not_shown_by_stable(faults: Sequence[Fault], under_stable: Sequence[Fault], ranks: Collection[int]) -> list[Fault]:
    """The faults that may be the image's: `stable` has not the same there, and does not show the node to be sick."""
    shared = {(fault.rank, fault.kind) for fault in under_stable}
    # What `stable` shows on every node may be its own flaw, and then says nothing about any one of them.
    sick_ranks = {fault.rank for fault in under_stable if not is_everywhere(fault.kind, under_stable, ranks)}
    return [fault for fault in faults if (fault.rank, fault.kind) not in shared and fault.rank not in sick_ranks]


def is_everywhere(kind: str, faults: Sequence[Fault], ranks: Collection[int]) -> bool:
    """Whether each of several nodes has a fault of this kind."""
    return len(ranks) > 1 and {fault.rank for fault in faults if fault.kind == kind} == set(ranks)


def recurring(faults: Sequence[Fault], on_second_boot: Sequence[Fault]) -> list[Fault]:
    """The faults that the image has shown again, on whichever node."""
    again = {fault.kind for fault in on_second_boot}
    return [fault for fault in faults if fault.kind in again]


def of_the_image(faults: Sequence[Fault]) -> Judgement:
    """The judgement where nothing points at a node."""
    return Judgement("failed", _sentences(faults))


def shared_with_stable(faults: Sequence[Fault], stable: str) -> Judgement:
    """The judgement where `stable`, in words such as "stable 20260101.1", has trouble on the same nodes."""
    finding = f"{stable.capitalize()} shows a fault there too, so it is the node's and not the image's."
    return _nodes_fault(faults, finding)


def gone_after_a_boot(faults: Sequence[Fault], stable: str) -> Judgement:
    """The judgement where the faults did not come back, so that the reboot may be what cured them."""
    return _nodes_fault(faults, f"Neither {stable} nor a new boot of the image shows it, so it is the node's.")


def only_the_images(faults: Sequence[Fault], stable: str) -> Judgement:
    """The judgement where `stable` is sound on the nodes on which the image is not."""
    finding = f"{stable.capitalize()} does not show this on the same nodes, so it is the image's fault."
    return Judgement("failed", [*_sentences(faults), finding])


def of_a_launch(message: str, failed_ranks: Collection[int], nodes: int) -> Judgement:
    """The judgement where nodes did not come up. Their cluster is gone, so `stable` cannot be tried on it."""
    if 0 < len(failed_ranks) < nodes:
        reasons = [message, "The other nodes came up with the same image, so it is not blamed.", _ON_OTHER_NODES]
        return Judgement("untested", reasons, untested_by="node")
    return Judgement("failed", [message])


def _nodes_fault(faults: Sequence[Fault], finding: str) -> Judgement:
    return Judgement("untested", [*_sentences(faults), finding, _ON_OTHER_NODES], untested_by="node")


def _sentences(faults: Sequence[Fault]) -> list[str]:
    return list(dict.fromkeys(fault.sentence for fault in faults))
