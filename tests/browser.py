import os
import shutil
import subprocess


def open_page(path, profile):
    """The page as headless Chromium holds it, with no network. Fails on any console message."""
    options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    options += " --disable-component-update --enable-logging=stderr --dump-dom"
    if os.geteuid() == 0:  # Chromium will not start as root with its sandbox
        options += " --no-sandbox"
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    argv = [shutil.which("chromium") or "chromium-browser", *options.split(), offline, f"--user-data-dir={profile}"]
    done = subprocess.run([*argv, path.as_uri()], capture_output=True, text=True, timeout=120, check=True)
    assert ":CONSOLE" not in done.stderr, done.stderr
    return done.stdout
