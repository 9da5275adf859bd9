"""Which side each part of a mix comes from."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from bakery.bake.mixes.changes import Comparison, Cut
from bakery.bake.mixes.side import Side


@dataclass
class Selection:
    """The good image's parts, but for the chosen changes, which are the bad one's."""

    comparison: Comparison
    chosen: Collection[str]  # the names of parts that have changed
    taken: dict[str, Cut] = field(default_factory=dict)  # the parts that have been used so far

    def cut_for(self, name: str) -> Cut:
        """The side that decides a part. One that has not changed comes from a side that has all of it."""
        good, bad = self.comparison.good, self.comparison.bad
        if name in self.comparison.changes:
            return bad if name in self.chosen else good
        is_all = bool(self.chosen) and len(self.chosen) == len(self.comparison.changes)
        having = [cut for cut in ((bad, good) if is_all else (good, bad)) if name in cut.parts]
        return min(having, key=lambda cut: bool(cut.parts[name].lacks), default=good)

    def take(self, name: str, cut: Cut | None = None) -> Side:
        """Note that the mix uses the part, and give the side that it comes from."""
        self.taken[name] = cut or self.cut_for(name)
        return self.taken[name].side

    def each(self, kind: str) -> Iterator[tuple[str, Side]]:
        """The name of each thing of this kind that the mix has, and the side that it comes from."""
        for name in self.comparison.good.parts | self.comparison.bad.parts:
            if name.startswith(f"{kind} ") and name in self.cut_for(name).parts:
                yield name.removeprefix(f"{kind} "), self.take(name)

    def sides_after(self, *names: str) -> list[Side]:
        """Both sides, first that which decides the first of these parts that has changed."""
        changed = [name for name in names if name in self.comparison.changes]
        cuts = [self.cut_for((changed or names)[0]), self.comparison.good, self.comparison.bad]
        return [cut.side for cut in dict.fromkeys(cuts)]

    def other(self, cut: Cut) -> Cut:
        return self.comparison.bad if cut is self.comparison.good else self.comparison.good

    def changed_users(self, name: str, cut: Cut) -> list[bool]:
        """For each changed part that uses a role or collection on this side, whether the mix has it from there."""
        return [self.cut_for(user) is cut for user in cut.users[name] if user in self.comparison.changes]
