"""A copy of what happened, for Weights & Biases. It can neither fail nor hang the work."""

import json
import os
import subprocess
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bakery.core import process, progress, redact, times, waiting
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.core.settings import Settings

RUN_FILE = "run.json"
# The writer makes this once it has chosen its mode, so that we know when the deadline starts.
MODE_FILE = "mode"

_OFFLINE_SECONDS = 60


@dataclass(frozen=True)
class Run:
    """All that one W&B run holds."""

    job_type: str
    name: str
    group: str
    config: Json
    summary: Json = field(default_factory=dict)
    history: list[Json] = field(default_factory=list)
    tables: dict[str, list[Json]] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # files of the run, by name
    artifact: Json | None = None  # name, type, aliases, metadata, and texts by file name
    alert: tuple[str, str] | None = None  # its title and its text
    failed: bool = False


def record(settings: Settings, run: Run) -> None:
    """Log a run: online if wandb has credentials, and offline if it has none, fails or does not answer in time."""
    mode = os.environ.get("WANDB_MODE", "")
    if mode == "disabled":
        return
    try:
        if mode in ("", "online"):
            _send_or_keep(settings, run, mode)
        else:
            _send(settings, run, "offline")
    except (BakeryError, OSError) as error:
        progress.warn(f"Not logged to W&B: {error}")


def _send_or_keep(settings: Settings, run: Run, mode: str) -> None:
    try:
        _send(settings, run, mode)
    except BakeryError as error:
        progress.warn(f"{error.message} Logging offline instead.")
        _send(settings, run, "offline")


def _environment(settings: Settings) -> dict[str, str]:
    # An offline run names its staged files by path, so they must last until `wandb sync`.
    folders = {
        "WANDB_DIR": settings.home,
        "WANDB_DATA_DIR": settings.home / "wandb-data",
        "WANDB_CACHE_DIR": settings.cache / "wandb",
    }
    env = {name: str(folder) for name, folder in folders.items()} | dict(os.environ)
    env |= {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    # The writer is told its mode, and must not join a run that called us.
    for name in ("WANDB_MODE", "WANDB_RUN_ID", "WANDB_SERVICE"):
        env.pop(name, None)
    # A workflow passes a secret that is not set as an empty variable.
    if not env.get("WANDB_API_KEY"):
        env.pop("WANDB_API_KEY", None)
    return env


def _send(settings: Settings, run: Run, mode: str) -> None:
    """Write the run in a process of its own, which can be stopped at a deadline. With no mode, that process chooses."""
    env = _environment(settings)
    if mode:
        env["WANDB_MODE"] = mode
    Path(env["WANDB_DIR"]).mkdir(parents=True, exist_ok=True)
    payload = {**redact.data(asdict(run)), "project": settings.wandb_project, "entity": settings.wandb_entity}
    online_seconds = times.parse_duration(settings.wandb_timeout).total_seconds()
    with tempfile.TemporaryDirectory(prefix="bakery-") as scratch, tempfile.TemporaryFile() as output:
        folder = Path(scratch)
        (folder / RUN_FILE).write_text(json.dumps(payload))
        writer = process.spawn(process.python("bakery.tracking.writer"), output, folder, env)
        try:
            _await(writer, folder / MODE_FILE, online_seconds)
        finally:
            process.end_group(writer, grace=1)
        output.seek(0)
        last_line = redact.text(process.last_line(output.read().decode(errors="replace")))
        went_online = _written_mode(folder / MODE_FILE) == "online"
    if writer.returncode:
        raise BakeryError(f"W&B failed: {last_line}")
    # Someone who has never set W&B up needs no word of it after every command.
    if mode or went_online or {"wandb_project", "wandb_entity"} & settings.model_fields_set:
        progress.note(f"W&B: {last_line}")
    else:
        progress.log.debug("W&B: %s", last_line)


def _written_mode(mode_file: Path) -> str | None:
    return mode_file.read_text() if mode_file.exists() else None


def _await(writer: subprocess.Popen[bytes], mode_file: Path, online_seconds: float) -> None:
    """Wait for the writer. `online_seconds` limits the wait for the server, so it starts once the writer is online."""

    def chosen_mode() -> str | None:
        if writer.poll() is not None:
            return "ended"
        return _written_mode(mode_file)

    mode = waiting.wait_for(chosen_mode, "wandb to start", _OFFLINE_SECONDS)
    timeout = online_seconds if mode == "online" else _OFFLINE_SECONDS
    try:
        writer.wait(timeout)
    except subprocess.TimeoutExpired:
        raise BakeryError(f"W&B did not answer within {times.human(timeout)}.") from None
