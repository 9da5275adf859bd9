"""Each module here that has a `SUITE` is a suite of the module's name."""

import importlib
import pkgutil

from bakery.bench.trial import Suite
from bakery.core.errors import BadInput, suggest


def find(name: str) -> Suite:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in names:
        raise BadInput(f"There is no suite '{name}'.", suggest(name, names))
    suite: Suite = importlib.import_module(f"{__name__}.{name}").SUITE
    return suite
