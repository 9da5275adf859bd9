"""Starting, stopping and finding the local cloud."""

import fcntl
import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from bakery import aws
from bakery.core import files, process, progress, waiting
from bakery.core.errors import BadInput, BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.local.layout import Identity, Layout

_CATALOG = Path("catalog.yaml")
_WITHHELD = ("AWS_", "WANDB_", "MOTO_", "BAKERY_")


def _pid(layout: Layout) -> int | None:
    """The server's process id, 0 while it starts, None if there is no server."""
    with suppress(FileNotFoundError), layout.pid_file.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0)
    return None


def _start(layout: Layout, settings: Settings) -> None:
    if _pid(layout):
        return
    from bakery.local import host

    host.require(host.endpoint_problems())
    layout.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not layout.identity_file.exists():
        layout.save(Identity())
    layout.identity()  # a newer format is refused here, in words
    if _pid(layout) is None:
        layout.pid_file.unlink(missing_ok=True)
    # The server outlives this command, so it gets none of the user's secrets.
    env = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    argv = host.as_owner(process.python("bakery.local.server", settings.home, settings.cache))
    with layout.log.open("ab") as log:
        server = process.spawn(argv, log, layout.root, env)
    waiting.wait_for(lambda: _pid(layout) or server.poll() is not None, "the local cloud", 60, 0.05)
    if not _pid(layout):
        details = process.tail(layout.log.read_text(errors="replace"), 5)
        raise BakeryError("The local cloud did not start.", f"Its log is {layout.log}.", details)


def _stop(layout: Layout, settings: Settings) -> None:
    if _pid(layout) is None and layout.identity_file.exists() and layout.identity().runtime.exists():
        _start(layout, settings)  # it was killed, and only a server can stop the instances that it left
    if pid := _pid(layout):
        os.kill(pid, signal.SIGTERM)
        waiting.wait_for(lambda: _pid(layout) is None, "the local cloud to stop", 180, 0.1)


def _share_catalog(layout: Layout) -> None:
    """Tell the server of the project's own systems and instance types."""
    if not _CATALOG.is_file():
        return
    content = _CATALOG.read_bytes()
    if layout.catalog_file.exists() and layout.catalog_file.read_bytes() == content:
        return
    from bakery.catalog import tables  # slow to import, and seldom needed here

    try:
        tables.load(_CATALOG)
    except BadInput:
        return  # a command that needs the catalog reports this, and one that only cleans up must still work
    files.write_atomic(layout.catalog_file, content)


def up(settings: Settings) -> aws.Endpoint:
    """Start the cloud unless it runs, and return its endpoint."""
    layout = Layout(settings.home)
    with files.locked(settings.home / "local.lock"):
        _start(layout, settings)
        _share_catalog(layout)
    identity = layout.identity()
    account = settings.local_account
    return aws.Endpoint(
        url=f"http://127.0.0.1:{identity.port}",
        access_key=identity.access_key(account),
        secret_key=identity.secret_key(account),
        region=settings.region or aws.region_from_environment() or "us-east-1",
        ssh_port=identity.ssh_port,
    )


def tell_of_new_bases(layout: Layout, told: set[str]) -> None:
    """Say once of each base that it is being made, since the launch that waits for it would look hung."""
    for notice in layout.bases_under_way.glob("*"):
        if notice.name not in told:
            told.add(notice.name)
            progress.note(
                f"The local cloud is making its base image of {notice.name}. "
                "That can take minutes, and later launches reuse it."
            )


def keep_up(settings: Settings) -> None:
    """For as long as this program runs, start the server again if it is killed, and tell of its slow work.

    `local down` is respected.
    """
    layout = Layout(settings.home)

    def watch() -> None:
        told: set[str] = set()
        while True:
            time.sleep(1)
            with suppress(OSError, BakeryError):
                tell_of_new_bases(layout, told)
                if _pid(layout) is None and layout.pid_file.read_text():  # a clean stop empties it
                    up(settings)

    name = f"keep up {layout.root}"
    already_watched = any(thread.name == name for thread in threading.enumerate())
    if not already_watched:
        threading.Thread(target=watch, name=name, daemon=True).start()


def down(settings: Settings) -> None:
    """Stop the server and its instances. Everything stored stays."""
    with files.locked(settings.home / "local.lock"):
        _stop(Layout(settings.home), settings)


def reset(settings: Settings) -> None:
    """Stop the cloud and delete all that it holds."""
    from bakery.local import host, podman

    layout = Layout(settings.home)
    with files.locked(settings.home / "local.lock"):
        _stop(layout, settings)
        if layout.identity_file.exists() and shutil.which("podman"):
            # The server leaves its network for as long as a stopped instance has an address in it.
            podman.Podman(layout.identity().id).remove_network()
        process.run(host.as_owner(["rm", "-rf", "--one-file-system", "--", str(layout.root)]))


def misbehave(settings: Settings, seed: int | None) -> None:
    """Make EC2 misbehave from its next request on, or with None behave again. It lasts across restarts."""
    layout = Layout(settings.home)
    if seed is None:
        layout.misbehaviour_file.unlink(missing_ok=True)
        return
    layout.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    files.write_atomic(layout.misbehaviour_file, files.dump_versioned({"seed": seed}))


def status(settings: Settings) -> Json:
    """Whether the cloud runs, and where it keeps its state."""
    layout = Layout(settings.home)
    pid = _pid(layout)
    return {
        "running": bool(pid),
        "pid": pid or None,
        "endpoint": f"http://127.0.0.1:{layout.identity().port}" if pid else None,
        "state": str(layout.root),
        "log": str(layout.log),
        "misbehaviour_seed": layout.misbehaviour_seed(),
    }
