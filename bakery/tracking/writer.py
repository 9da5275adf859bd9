"""Writes `run.json` of the working directory to W&B, and prints where it went."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from bakery.core import startup
from bakery.core.files import Json
from bakery.tracking import MODE_FILE, RUN_FILE

Mode = Literal["online", "offline"]


def choose_mode() -> Mode:
    """Only wandb knows all the places where it keeps a host and its credentials. Asking it sends nothing."""
    import wandb

    asked = os.environ.get("WANDB_MODE")
    if asked == "offline":
        return "offline"
    if asked == "online" or wandb.login(prompt=False, verify=False):
        return "online"
    return "offline"


def write(payload: Json, mode: Mode) -> str:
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
    for row in payload["history"]:
        run.log(row)
    for name, rows in payload["tables"].items():
        if rows:
            run.log({name: wandb.Table(columns=list(rows[0]), data=[list(row.values()) for row in rows])})
    run.summary.update(payload["summary"])
    for name, text in payload["texts"].items():
        Path(run.dir, name).write_text(text)
        run.save(str(Path(run.dir, name)), base_path=run.dir, policy="now")
    if spec := payload["artifact"]:
        artifact = wandb.Artifact(spec["name"], spec["type"], metadata=spec["metadata"])
        for name, text in spec["texts"].items():
            Path(name).write_text(text)
            artifact.add_file(name)
        run.log_artifact(artifact, aliases=spec["aliases"])
    if payload["alert"]:
        run.alert(title=payload["alert"][0][:63], text=payload["alert"][1][:4000], level="ERROR")
    place = run.url or f"offline; `wandb sync {Path(run.dir).parent}` uploads it"
    run.finish(exit_code=int(payload["failed"]))
    return place


if __name__ == "__main__":
    startup.collect_less()
    chosen = choose_mode()
    Path(MODE_FILE).write_text(chosen)
    print(write(json.loads(Path(RUN_FILE).read_text()), chosen))
