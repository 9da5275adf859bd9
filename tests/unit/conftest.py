from tests.scripted import scripted
from tests.unit.fake_registry import registry

__all__ = ["registry", "scripted"]
