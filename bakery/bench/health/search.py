"""Finding the slow node by runs between pairs of nodes, in a few rounds."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

# The sender's rank and the receiver's.
Pair = tuple[int, int]
# Measures pairs, of which no two share a node. A run that failed gives None.
Measure = Callable[[list[Pair]], list[float | None]]
# Which of a node's runs are looked at. A collective has no direction.
Role = Literal["sends", "receives", "exchanges"]

# A node whose best run is below this fraction of its peers' median is measured again, until it has had enough runs.
_SUSPECT = 0.8
_ENOUGH_RUNS = 4
# One slow node can hide another, which then becomes a suspect late.
_MOST_ROUNDS = 6
# It is then slow if it stays below this fraction, or if its runs and its peers' each agree to within `_STEADY`.
_CERTAIN = 0.5
_STEADY = 0.05


@dataclass(frozen=True)
class Run:
    pair: Pair
    figure: float | None


@dataclass(frozen=True)
class Standing:
    """A node's figures in one role, and those of the runs that it is compared with. A failed run counts as 0."""

    rank: int
    role: Role
    own: list[float]
    peers: list[float]

    @property
    def best(self) -> float:
        """A slow node is slow with every partner, so its best run counts."""
        return max(self.own)

    @property
    def median(self) -> float:
        return statistics.median(self.peers)

    @property
    def is_suspect(self) -> bool:
        return bool(self.peers) and self.best < _SUSPECT * self.median

    @property
    def is_slow(self) -> bool:
        if not self.is_suspect or len(self.own) < _ENOUGH_RUNS:
            return False
        return self.best < _CERTAIN * self.median or (_is_steady(self.own) and _is_steady(self.peers))


def _is_steady(figures: list[float]) -> bool:
    """Whether more than three quarters of the figures lie near their median."""
    median = statistics.median(figures)
    near = [figure for figure in figures if abs(figure - median) <= _STEADY / 2 * median]
    return len(near) > 0.75 * len(figures)


def search(ranks: Sequence[int], measure: Measure, directed: bool) -> list[Standing]:
    """Measure each node with its neighbours, and the suspects with others too. Gives the nodes that are slow.

    `directed` says that a run has a sender. Without that, it takes three nodes to tell which one is slow.
    """
    roles: list[Role] = ["exchanges"]
    if directed:
        # Of two nodes, a slow sender and a slow receiver look the same. Traffic control slows the sender.
        roles = ["sends", "receives"] if len(ranks) > 2 else ["sends"]
    runs = _run(list(zip(ranks, [*ranks[1:], ranks[0]], strict=True)), measure)

    def standings() -> list[Standing]:
        return [_standing(rank, role, runs, len(ranks)) for rank in ranks for role in roles]

    for _ in range(_MOST_ROUNDS):
        suspects = [standing for standing in standings() if standing.is_suspect]
        pairs = []
        for suspect in suspects:
            if len(suspect.own) < _ENOUGH_RUNS:
                pairs += _next_pairs(suspect, ranks, runs, {other.rank for other in suspects})
        if not pairs:
            break
        runs += _run(list(dict.fromkeys(pairs)), measure)
    return [standing for standing in standings() if standing.is_slow]


def _standing(rank: int, role: Role, runs: list[Run], nodes: int) -> Standing:
    own = [run for run in runs if _is_in_role(rank, role, run.pair)]
    others = [run for run in runs if rank not in run.pair]
    if nodes == 2:  # there is only the other direction
        others = [run for run in runs if run not in own]
    peers = [run.figure for run in others if run.figure is not None]
    return Standing(rank, role, [run.figure or 0 for run in own], peers)


def _is_in_role(rank: int, role: Role, pair: Pair) -> bool:
    if role == "exchanges":
        return rank in pair
    return rank == pair[0 if role == "sends" else 1]


def _next_pairs(suspect: Standing, ranks: Sequence[int], runs: list[Run], suspects: set[int]) -> list[Pair]:
    """A run of the suspect with its least tried partner, and one of its peers, since a load may have come since."""

    def pair_with(partner: int) -> Pair:
        return (partner, suspect.rank) if suspect.role == "receives" else (suspect.rank, partner)

    def preference(partner: int) -> tuple[int, bool, int]:
        tries = sum(_is_in_role(suspect.rank, suspect.role, run.pair) and partner in run.pair for run in runs)
        # The nearest in rank, so that the suspects of a large cluster do not all wait for one partner.
        return tries, partner in suspects, (partner - suspect.rank) % len(ranks)

    partner, *others = sorted((rank for rank in ranks if rank != suspect.rank), key=preference)
    if not others:
        return [(suspect.rank, partner), (partner, suspect.rank)]
    return [pair_with(partner), (others[0], partner)]


def _run(pairs: list[Pair], measure: Measure) -> list[Run]:
    """Measure the pairs in rounds, in each of which a node has one run at most."""
    rounds: list[list[Pair]] = []
    for pair in pairs:
        for members in rounds:
            if not any(set(pair) & set(other) for other in members):
                members.append(pair)
                break
        else:
            rounds.append([pair])
    runs = []
    for members in rounds:
        runs += [Run(pair, figure) for pair, figure in zip(members, measure(members), strict=True)]
    return runs
