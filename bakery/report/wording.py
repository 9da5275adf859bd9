"""Figures and stored keywords as the report's reader sees them."""

from bakery.registry.verdicts import Verdict

_WHY_UNTESTED = {"node": "due to the nodes", "noise": "too noisy to tell", "capacity": "no capacity"}
_LEAST_IN_FULL = 1000
_MOST_IN_FULL = 10**12


def amount(value: float, unit: str | None = None) -> str:
    """A figure with its unit, if it has one. A job's tokens a second are written out, and not as 1.2e+04."""
    number = f"{value:,.0f}" if _LEAST_IN_FULL <= value < _MOST_IN_FULL else f"{value:.4g}"
    return f"{number} {unit}" if unit else number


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
