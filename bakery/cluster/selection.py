"""Choosing some of a cluster's nodes, as --on does."""

import re

from bakery.cluster.model import ClusterState
from bakery.core.errors import BadInput
from bakery.remote.node import Node


def select(cluster: ClusterState, choice: str) -> list[Node]:
    """The nodes that ranks, ranges and group names such as `0,2-3,ps` stand for, in the order of their ranks."""
    chosen: set[Node] = set()
    for word in choice.split(","):
        matches = [node for node in cluster.nodes if _names(word.strip(), node)]
        if not matches:
            remedy = f"It has ranks up to {cluster.size - 1}, in {', '.join(cluster.by_group())}."
            raise BadInput(f"{cluster.name} has no node '{word}'.", remedy)
        chosen.update(matches)
    return [node for node in cluster.nodes if node in chosen]


def _names(word: str, node: Node) -> bool:
    """Whether the word is the node's group, its rank, or a range that holds its rank."""
    if word == node.group:
        return True
    ranks = re.fullmatch(r"(?P<first>\d+)-?(?P<last>\d+)?", word)
    if ranks is None:
        return False
    first = int(ranks["first"])
    last = int(ranks["last"]) if ranks["last"] else first
    return first <= node.rank <= last
