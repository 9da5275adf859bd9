"""What our own programs set up as they start. A program that imports bakery as a library gets none of it."""

import atexit
import gc
import os
import sys


def collect_less() -> None:
    """Keep the garbage collector from walking AWS's API models, which are a great many objects and never garbage."""
    gc.set_threshold(500_000)
    # Python collects once more as it exits, whatever the threshold, but passes over frozen objects.
    atexit.register(gc.freeze)


def skip_pydantic_plugins() -> None:
    """Keep pydantic from reading every installed package's metadata in search of plugins, of which we use none."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def restart_in_utf8() -> None:
    """Start this program again in UTF-8 mode if the locale has another encoding.

    bakery's files and output are UTF-8 in any locale, and Python takes that setting only as it starts.
    """
    if sys.getfilesystemencoding() == "utf-8":
        return
    argv = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
    os.execve(sys.executable, argv, os.environ | {"PYTHONUTF8": "1"})
