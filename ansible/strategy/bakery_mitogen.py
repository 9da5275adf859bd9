"""Mitogen's linear strategy, without two costs that it would pay at the start of every bake.

Both changes only set a name in one of Mitogen's modules. A release that no longer uses the name is merely slower.
"""

import functools
import gc
from typing import Any

from ansible.plugins.loader import strategy_loader

_Base: Any = strategy_loader.get("mitogen_linear", class_only=True)


class StrategyModule(_Base):  # type: ignore[misc]
    """The strategy of a bake, unless the setting `mitogen` is off."""

    def run(self, iterator: Any, play_context: Any) -> Any:
        import ansible_mitogen.module_finder
        import mitogen.core
        import mitogen.minify

        # Stripping its own source of comments takes longer than sending them.
        mitogen.minify.minimize_source = mitogen.core.to_text
        # To find a module's imports it compiles them all, and most are the same for every module.
        ansible_mitogen.module_finder.compile = functools.cache(compile)
        # Each task runs in a fork, in which a collection would copy the pages of all that is loaded by now.
        gc.freeze()
        return super().run(iterator, play_context)
