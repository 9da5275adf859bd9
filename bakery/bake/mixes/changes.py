"""What differs between two images."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from bakery.bake.mixes import parts, script_names
from bakery.bake.mixes.parts import Part
from bakery.bake.mixes.side import Side
from bakery.bake.spec import FrozenScript
from bakery.core import frozen, redact
from bakery.core.files import Json
from bakery.core.frozen import FrozenTree
from bakery.core.printable import printable

_MOST_FACTS = 4
_LONGEST_FACT = 100
_SEE_DIFF = "`bakery diff` shows more."


@dataclass(frozen=True)
class Change:
    """One difference. `good` and `bad` are short words without a secret, or None where the thing is absent."""

    name: str
    good: str | None
    bad: str | None
    note: str = ""

    def summary(self) -> Json:
        return {"name": self.name, "good": self.good, "bad": self.bad}


@dataclass(frozen=True, eq=False)
class Cut:
    """A side, cut into parts that can be compared with those of the other."""

    side: Side
    parts: dict[str, Part]
    scripts: dict[str, FrozenScript]  # by the names of their parts
    users: dict[str, list[str]]  # for each role, collection and folder of plugins, the parts that name it


@dataclass(frozen=True)
class Comparison:
    """Two images and their changes, by the names of the parts that have changed."""

    good: Cut
    bad: Cut
    changes: dict[str, Change]


def compare(good_side: Side, bad_side: Side) -> Comparison:
    keys = script_names.counterparts(good_side.spec.scripts, bad_side.spec.scripts, good_side.manifest.version)
    good = _cut(good_side, keys)
    bad = _cut(bad_side, {script.name: script.name for script in bad_side.spec.scripts})
    changed = [name for name in bad.parts | good.parts if _differs(name, good, bad)]
    changes = {name: _change(name, good, bad) for name in changed if not _follows_others(name, good, bad, changed)}
    orders = {
        parts.ORDER_OF_SCRIPTS: [list(cut.scripts) for cut in (good, bad)],
        parts.ORDER_OF_ROLES: [[f"role {name}" for name in cut.side.listed_roles] for cut in (good, bad)],
    }
    for name, (earlier, later) in orders.items():
        before = [each.partition(" ")[2] for each in earlier if each in later]
        after = [each.partition(" ")[2] for each in later if each in earlier]
        if before != after:
            changes[name] = Change(name, _plain(", ".join(before)), _plain(", ".join(after)))
    return Comparison(good, bad, changes)


def _cut(side: Side, script_keys: Mapping[str, str]) -> Cut:
    scripts = {f"script {script_keys[script.name]}": script for script in side.spec.scripts}
    return Cut(side, parts.of(side, script_keys), scripts, _users(side))


def _users(side: Side) -> dict[str, list[str]]:
    """The BuildSpec does not say which role uses which, so this goes by who names whom, directly or not."""
    trees = {f"role {name}": role.files for name, role in side.listed_roles.items()}
    trees |= {name: dependency.files for name, dependency in side.dependencies.items()}
    usable = dict(trees)
    trees |= {f"component {name}": role.files for name, role in side.other_roles.items() if role.kind == "component"}
    texts = {name: b"\n".join(file.content or b"" for file in tree) for name, tree in trees.items()}
    direct = {}
    for name, tree in usable.items():
        words = b"|".join(re.escape(word.encode()) for word in _words_for(name, tree))
        mention = re.compile(rb"(?<![\w.-])(%b)(?![\w-])" % words)
        direct[name] = [user for user, text in texts.items() if user != name and mention.search(text)]
    users = {}
    for name, found in direct.items():
        users[name] = list(found)
        for user in users[name]:  # it grows meanwhile
            users[name] += [each for each in direct.get(user, []) if each != name and each not in users[name]]
    return users


def _words_for(name: str, tree: FrozenTree) -> list[str]:
    kind, _, own_name = name.partition(" ")
    if kind == "plugins":
        return [own_name, *(PurePosixPath(file.name).stem for file in tree if file.sha256)]
    return [own_name]


def _differs(name: str, good: Cut, bad: Cut) -> bool:
    if name not in good.parts or name not in bad.parts:
        return True
    if good.parts[name].identity != bad.parts[name].identity:
        return True
    if name == parts.BAKERY:
        earlier, later = _shipped_facts(good.side, bad.side), _shipped_facts(bad.side, good.side)
        return earlier != later
    if name.startswith("component "):
        return _has_moved_a_pin(name.removeprefix("component "), good.side, bad.side)
    return False


def _shipped_facts(side: Side, other: Side) -> dict[str, str]:
    """A digest of each piece of bakery that both bakes had."""
    common = parts.shipped_trees(other)
    return {name: frozen.digest(tree)[:8] for name, tree in parts.shipped_trees(side).items() if name in common}


def _has_moved_a_pin(name: str, good: Side, bad: Side) -> bool:
    """Whether the component got other files, and not because the targets, the system or CUDA changed."""
    component = good.recipe.own.present()[name]
    on_the_bad_side = parts.requests(component, bad.recipe)
    for key, request in parts.requests(component, good.recipe).items():
        earlier, later = parts.pin(good, key, request), parts.pin(bad, key, request)
        is_same_request = on_the_bad_side.get(key) == request
        if earlier and later and is_same_request and parts.pin_identity(earlier) != parts.pin_identity(later):
            return True
    return False


def _follows_others(name: str, good: Cut, bad: Cut, changed: Sequence[str]) -> bool:
    """Whether the part is on one side only because other parts need it there."""
    if name in good.parts and name in bad.parts:
        return False
    cut = good if name in good.parts else bad
    if name.startswith("pins of "):
        return True
    if name == "component conda":
        parent = cut.side.recipe.parent
        return bool(parent and parent.components.conda)
    if name in cut.side.dependencies:
        # Two that only name each other would otherwise both follow, and neither be a change.
        other = bad if cut is good else good
        leaders = [user for user in cut.users[name] if user in other.parts or user not in cut.side.dependencies]
        return any(user in changed for user in leaders)
    return False


def _change(name: str, good: Cut, bad: Cut) -> Change:
    earlier = dict(good.parts[name].facts) if name in good.parts else None
    later = dict(bad.parts[name].facts) if name in bad.parts else None
    if earlier is None or later is None:
        return Change(_title(name, good, bad), _headline(earlier), _headline(later))
    if name == parts.BASE:
        return _change_of_base(good.side, bad.side, earlier[parts.WHOLE], later[parts.WHOLE])
    if name == parts.BAKERY:
        earlier |= _shipped_facts(good.side, bad.side)
        later |= _shipped_facts(bad.side, good.side)
    differing = [key for key in later | earlier if earlier.get(key) != later.get(key)]
    if not differing:
        note = "Its values are masked." if redact.MASK in str(later) else _SEE_DIFF
        return Change(_title(name, good, bad), _headline(earlier), _headline(later), note)
    # A file that comes or goes takes its mode with it.
    differing = [key for key in differing if not key.startswith("mode of ") or (key in earlier and key in later)]
    before, after = _in_words(earlier, differing), _in_words(later, differing)
    note = _SEE_DIFF if before == after else ""  # long values may differ only beyond what is shown
    return Change(_title(name, good, bad), before, after, note)


def _change_of_base(good: Side, bad: Side, earlier: str, later: str) -> Change:
    first, second = good.manifest.parent, bad.manifest.parent
    if not (first and second and first.recipe == second.recipe):
        earlier = f"{first.recipe}:{earlier}" if first else earlier
        later = f"{second.recipe}:{later}" if second else later
        return Change(parts.BASE, _plain(earlier), _plain(later))
    pruned = [f"{first.recipe}:{version}" for side, version in ((good, earlier), (bad, later)) if side.base is None]
    note = f"`bakery bisect {first.recipe}:{earlier} {first.recipe}:{later}` looks among the parent's changes."
    if pruned:
        note = f"The parent cannot be bisected, since prune has removed {' and '.join(pruned)}."
    return Change(parts.BASE, earlier, later, note)


def _title(name: str, good: Cut, bad: Cut) -> str:
    """The part's name. That of a dependency also says which of the recipe's roles use it."""
    cut = bad if name in bad.parts else good
    users = [user for user in cut.users.get(name, []) if user not in cut.side.dependencies]
    if name in cut.side.dependencies and users:
        name = f"{name} (used by {', '.join(sorted(users))})"
    return printable(name)


def _headline(facts: Mapping[str, str] | None) -> str | None:
    if facts is None:
        return None
    return _plain(facts.get(parts.WHOLE) or facts.get("version") or "present")


def _in_words(facts: Mapping[str, str], keys: Iterable[str]) -> str:
    words = [_plain(f"{key} {facts[key]}".strip() if key in facts else f"no {key}") for key in keys]
    if len(words) > _MOST_FACTS:
        words[_MOST_FACTS:] = [f"and {len(words) - _MOST_FACTS} more"]
    return ", ".join(words) or "present"


def _plain(text: str) -> str:
    """Masked before it is cut, since half a secret would not be recognised."""
    shown = printable(redact.result(text))
    return shown if len(shown) <= _LONGEST_FACT else f"{shown[:_LONGEST_FACT]}..."
