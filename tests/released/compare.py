"""Finds what today's JSON lacks of the released program's. Today's may always have more keys."""


def losses(released, today, free=(), lists_may_grow=False, path="$"):
    """A sentence for each key that is gone and each value that changed. The values of `free` keys may change."""
    if isinstance(released, dict) and isinstance(today, dict):
        found = []
        for key, value in released.items():
            if key not in today:
                found.append(f"{path}.{key} is gone")
            elif key in free:
                found += _lost_keys(value, today[key], f"{path}.{key}")
            else:
                found += losses(value, today[key], free, lists_may_grow, f"{path}.{key}")
        return found
    if isinstance(released, list) and isinstance(today, list):
        if lists_may_grow:
            return _lost_items(released, today, free, path)
        return _changed_items(released, today, free, path)
    # Python takes True for 1, and a user's JSON reader does not.
    if released != today or isinstance(released, bool) != isinstance(today, bool):
        return [f"{path} was {released!r}, and is {today!r}"]
    return []


def _changed_items(released, today, free, path):
    if len(released) != len(today):
        return [f"{path} had {len(released)} items, and has {len(today)}: {today!r}"]
    found = []
    for index, item in enumerate(released):
        found += losses(item, today[index], free, False, f"{path}[{index}]")
    return found


def _lost_items(released, today, free, path):
    """For an item that has no match, the losses of the nearest."""
    found = []
    for index, item in enumerate(released):
        candidates = [losses(item, other, free, True, f"{path}[{index}]") for other in today]
        found += min(candidates, key=len, default=[f"{path}[{index}] is gone"])
    return found


def without_free_values(printed, free):
    """Only the keys within a free value are compared, so only they are saved. The rest may name this machine."""
    if isinstance(printed, list):
        return [without_free_values(item, free) for item in printed]
    if isinstance(printed, dict):
        return {
            key: _outline(item) if key in free else without_free_values(item, free) for key, item in printed.items()
        }
    return printed


def _outline(value):
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    if isinstance(value, list):
        distinct = {repr(outline): outline for outline in map(_outline, value)}
        return list(distinct.values())
    return None


def _lost_keys(released, today, path):
    return [f"{key} is gone" for key in sorted(_key_paths(released, path) - _key_paths(today, path))]


def _key_paths(value, path):
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths |= {f"{path}.{key}"} | _key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            paths |= _key_paths(item, f"{path}[]")
    return paths
