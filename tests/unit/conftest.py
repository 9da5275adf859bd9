import pytest

from bakery.core import redact
from tests.scripted import scripted
from tests.unit.fake_registry import registry

__all__ = ["registry", "scripted"]


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    """A secret that one test plants would otherwise be masked in the output of all later ones."""
    monkeypatch.setattr(redact, "_known", set())
    monkeypatch.setattr(redact, "_declared", set())
    monkeypatch.setattr(redact, "_fragments", set())


@pytest.fixture
def ids(registry):
    """Three images of `web`, by their numbers."""
    return {number: registry.add(number) for number in (1, 2, 3)}
