"""Mitogen's linear strategy, without some costs that every bake would pay.

The changes reach into Mitogen and Ansible. With a release that no longer fits one, a bake is only slower.
"""

import functools
import gc
from contextlib import suppress
from typing import Any

from ansible.plugins.loader import strategy_loader

_Base: Any = strategy_loader.get("mitogen_linear", class_only=True)

# `run_command` copies all the output that it has read for each 32 KiB more, which takes minutes for 100 MB.
_GROWING_IN_PLACE = {
    b" stdout = b''\n": b" stdout = bytearray()\n",
    b" stderr = b''\n": b" stderr = bytearray()\n",
    b" prompt_re.search(stdout) and not data:\n": b" not data and prompt_re.search(stdout := bytes(stdout)):\n",
    b" rc = cmd.returncode\n": b" rc, stdout, stderr = cmd.returncode, bytes(stdout), bytes(stderr)\n",
}


def _read_output_in_linear_time(name: str, path: str, source: bytes, is_package: bool) -> tuple[str, bytes, bool]:
    """Mend the source of `ansible.module_utils.basic` on its way to the builder, as Mitogen does that of `dnf`."""
    if all(source.count(line) == 1 for line in _GROWING_IN_PLACE):
        for line, replacement in _GROWING_IN_PLACE.items():
            source = source.replace(line, replacement)
    return path, source, is_package


def _tune_mitogen() -> None:
    import mitogen.core
    import mitogen.minify
    from ansible_mitogen import _modifiers, module_finder

    # Stripping its own source of comments takes longer than sending them.
    mitogen.minify.minimize_source = mitogen.core.to_text
    # To find a module's imports it compiles them all, and most are the same for every module.
    module_finder.compile = functools.cache(compile)
    _modifiers._PYTHON_MODULE_MODIFIERS.setdefault("ansible.module_utils.basic", []).append(_read_output_in_linear_time)


class StrategyModule(_Base):  # type: ignore[misc]
    """The strategy of a bake, unless the setting `mitogen` is off."""

    def run(self, iterator: Any, play_context: Any) -> Any:
        with suppress(ImportError, AttributeError):
            _tune_mitogen()
        # Each task runs in a fork, in which a collection would copy the pages of all that is loaded by now.
        gc.freeze()
        return super().run(iterator, play_context)
