"""The key `upgrade`: which of the distribution's updates a bake takes, and which packages it passes over."""

import functools
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from bakery.core import assets

_PATTERNS = assets.ROLES / "recipe_upgrade/files/left-alone.txt"


def _spelt_out(written: Any) -> Any:
    """A no can only mean `none`, but a yes could mean either of the others."""
    if not isinstance(written, str | bool):
        return written
    word = str(written).lower()
    if word in ("false", "no", "off"):
        return "none"
    if word in ("true", "yes", "on"):
        raise ValueError("say which updates to take: `security` for the security fixes, or `all`.")
    return word


Level = Annotated[Literal["none", "security", "all"], BeforeValidator(_spelt_out)]


def leaves_alone(package_name: str) -> bool:
    """Whether an upgrade passes over the system package of this name even if nothing holds it."""
    name = package_name.partition(":")[0]  # dpkg may add the architecture
    return any(fnmatchcase(name, pattern) for pattern in _patterns())


@functools.cache
def _patterns() -> list[str]:
    return [line for line in _PATTERNS.read_text("utf-8").splitlines() if line and not line.startswith("#")]
