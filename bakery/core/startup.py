"""What our own programs set up as they start."""

import atexit
import gc
import os
import sys


def collect_less() -> None:
    """For our own programs. Loading AWS's models makes millions of objects and no garbage, and so does the exit."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def restart_in_utf8() -> None:
    """bakery's files and output are UTF-8 in any locale, and Python takes that setting only as it starts."""
    if sys.getfilesystemencoding() != "utf-8":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
