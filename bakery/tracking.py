"""A copy of what happened, for Weights & Biases. It can neither fail nor hang the work."""

import json
import netrc
import os
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from bakery import process, progress, redact, times
from bakery.errors import BakeryError
from bakery.files import Json
from bakery.settings import Settings

_OFFLINE_SECONDS = 60


@dataclass(frozen=True)
class Run:
    job_type: str
    name: str
    group: str
    config: Json
    summary: Json = field(default_factory=dict)
    history: list[Json] = field(default_factory=list)
    tables: dict[str, list[Json]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # files of the run, by name
    artifact: Json | None = None  # name, type, aliases, metadata, and texts by file name
    alert: tuple[str, str] | None = None
    failed: bool = False


def _has_key() -> bool:
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        if host in netrc.netrc(os.environ.get("NETRC")).hosts:
            return True
    return bool(os.environ.get("WANDB_API_KEY"))


def record(settings: Settings, run: Run) -> None:
    """Online if there is a key, else offline; offline too if W&B does not answer in time."""
    mode = os.environ.get("WANDB_MODE") or ("online" if _has_key() else "offline")
    if mode == "disabled":
        return None
    try:
        if mode == "online":
            try:
                return _send(settings, run, mode, times.parse_duration(settings.wandb_timeout).total_seconds())
            except BakeryError as error:
                progress.warn(f"{error.message} Logging offline instead.")
        _send(settings, run, "offline", _OFFLINE_SECONDS)
    except (BakeryError, OSError) as error:
        progress.warn(f"Not logged to W&B: {error}")
    return None


def _send(settings: Settings, run: Run, mode: str, timeout: float) -> None:
    """In a process of its own, since only that can be stopped at a deadline."""
    # An offline run names its staged files by path, so they must last until `wandb sync`.
    folders = {"WANDB_DIR": settings.home, "WANDB_DATA_DIR": settings.home / "wandb-data"}
    env = {name: str(folder) for name, folder in folders.items()} | dict(os.environ)
    env |= {"WANDB_MODE": mode, "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    env.setdefault("WANDB_CACHE_DIR", str(settings.cache / "wandb"))
    for name in ("WANDB_RUN_ID", "WANDB_SERVICE"):  # of a run that called us
        env.pop(name, None)
    Path(env["WANDB_DIR"]).mkdir(parents=True, exist_ok=True)
    payload = {**redact.data(asdict(run)), "project": settings.wandb_project, "entity": settings.wandb_entity}
    with tempfile.TemporaryDirectory(prefix="bakery-") as folder, tempfile.TemporaryFile() as output:
        Path(folder, "run.json").write_text(json.dumps(payload))
        writer = process.spawn(process.python("bakery.tracking_writer"), output, Path(folder), env)
        try:
            writer.wait(timeout)
        except subprocess.TimeoutExpired:
            raise BakeryError(f"W&B did not answer within {times.human(timeout)}.") from None
        finally:
            process.end_group(writer, grace=1)
        output.seek(0)
        last = redact.text(process.tail(output.read().decode(errors="replace"), 1))
    if writer.returncode:
        raise BakeryError(f"W&B failed: {last}")
    progress.note(f"W&B: {last}")
