"""Figures and stored keywords as the report's reader sees them."""

from bakery.registry.verdicts import Verdict

_WHY_UNTESTED = {"node": "due to the nodes", "noise": "too noisy to tell", "capacity": "no capacity"}


def change(ratio: float) -> str:
    """A ratio as a change in percent."""
    return f"{ratio - 1:+z.1%}"


def why_untested(verdict: Verdict) -> str | None:
    """The cause of an `untested` verdict in a few words. Older verdicts have only their reasons."""
    return _WHY_UNTESTED.get(verdict.cause or "")


def in_brief(verdict: Verdict) -> str:
    """What is worth knowing of a verdict without reading its reasons."""
    facts = []
    if why := why_untested(verdict):
        facts.append(why)
    if unhealthy := sum(not node.healthy for node in verdict.health):
        facts.append(f"{unhealthy} of {len(verdict.health)} nodes unhealthy")
    elif verdict.health and verdict.cause != "node":  # nodes that are all slow have no finding
        has_warnings = any(node.warnings for node in verdict.health)
        facts.append("healthy nodes with warnings" if has_warnings else "healthy nodes")
    if verdict.passed:
        facts.append("EFA proven" if verdict.proves_efa else "no proof of EFA")
    if verdict.overridden:
        facts.append("under --set")
    return ", ".join(facts)
