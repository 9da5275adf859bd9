"""Writes `run.json` of the working directory to W&B, and prints where it went."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bakery.core import excerpts, startup
from bakery.core.files import Json
from bakery.tracking import MODE_FILE, RUN_FILE

# The functions import wandb themselves, so that it loads after `startup.collect_less`.
if TYPE_CHECKING:
    import wandb

Mode = Literal["online", "offline"]

_LONGEST_ALERT_TITLE = 63
_LONGEST_ALERT_TEXT = 4000


def choose_mode() -> Mode:
    """The mode to write in. Only wandb knows every place where it keeps credentials, and asking it sends nothing."""
    import wandb

    asked = os.environ.get("WANDB_MODE")
    if asked == "offline":
        return "offline"
    if asked == "online" or wandb.login(prompt=False, verify=False):
        return "online"
    return "offline"


def write(payload: Json, mode: Mode) -> str:
    """Log a `tracking.Run`, given as JSON. Returns the run's address, or how to upload it."""
    import wandb

    run = _start(payload, mode)
    for row in payload["history"]:
        run.log(row)
    for name, rows in payload["tables"].items():
        if rows:
            run.log({name: wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])})
    run.summary.update(payload["summary"])
    for name, text in payload["texts"].items():
        path = Path(run.dir, name)
        path.write_text(text)
        run.save(str(path), base_path=run.dir, policy="now")
    if payload["artifact"]:
        _log_artifact(run, payload["artifact"])
    if payload["alert"]:
        title, text = payload["alert"]
        title = excerpts.beginning(title, _LONGEST_ALERT_TITLE)
        run.alert(title=title, text=excerpts.beginning(text, _LONGEST_ALERT_TEXT), level="ERROR")
    place = run.url or f"offline; `wandb sync {Path(run.dir).parent}` uploads it"
    run.finish(exit_code=int(payload["failed"]))
    return place


def _start(payload: Json, mode: Mode) -> "wandb.Run":
    import wandb

    # W&B gathers nothing by itself: what it gets has been through bakery's allow-lists.
    settings = wandb.Settings(
        mode=mode,
        console="off",
        disable_code=True,
        disable_git=True,
        disable_job_creation=True,
        x_disable_meta=True,
        x_disable_machine_info=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    labels = {key: payload[key] for key in ("project", "entity", "name", "group", "job_type", "config")}
    run = wandb.init(**labels, settings=settings)
    if not run.offline and payload["config"].get("artifact"):
        with suppress(wandb.Error, ValueError):  # the bake may have been logged offline, or elsewhere
            run.use_artifact(payload["config"]["artifact"])
    return run


def _log_artifact(run: "wandb.Run", description: Json) -> None:
    import wandb

    artifact = wandb.Artifact(description["name"], description["type"], metadata=description["metadata"])
    for name, text in description["texts"].items():
        Path(name).write_text(text)
        artifact.add_file(name)
    run.log_artifact(artifact, aliases=description["aliases"])


def main() -> None:
    startup.collect_less()
    mode = choose_mode()
    Path(MODE_FILE).write_text(mode)
    print(write(json.loads(Path(RUN_FILE).read_text()), mode))


if __name__ == "__main__":
    main()
