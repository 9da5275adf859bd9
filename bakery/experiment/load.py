"""Reading an experiment file: bakery's YAML, or the JSON of the Horovod-in-Docker runner."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bakery.core import files, redact, yamlfile
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.validation import validate
from bakery.experiment.definition import Experiment
from bakery.experiment.horovod import RunnerFile

T = TypeVar("T")

_PLACES = ("image", "cluster", "hosts")


@dataclass(frozen=True)
class ExperimentFile:
    """An experiment, with what its file decides beside the keys."""

    experiment: Experiment
    path: Path
    text: str  # the file, for the archive
    label: str  # the end of the archive's name
    code_folder: str  # on the nodes; absolute, or from the home folder


def load(
    path: Path,
    container_image: str | None = None,
    repository: str | None = None,
    image: str | None = None,
    cluster: str | None = None,
) -> ExperimentFile:
    """Read the file. The other arguments are the options of `bakery run`, which replace the file's own choices."""
    text = files.read_text(path)
    if path.suffix.lower() == ".json":
        _require_json(path, text)
        # As YAML too, for its line numbers and duplicate keys. YAML takes no tabs for indentation.
        document = yamlfile.read(path, text.replace("\t", " "))
    else:
        document = yamlfile.read(path, text)
    redact.remember(*redact.secrets_in(document.data.get("variables")))

    data = dict(document.data)
    runner = None
    if "script_path" in data:
        given = {key: value for key, value in data.items() if value not in ("", None)}
        runner = validate(RunnerFile, given, document.where, "Correct that key.")
        if not container_image:
            raise BadInput("This kind of experiment file names no container image.", "Pass --container-image.")
        data = runner.as_experiment(container_image)
    elif container_image:
        data["container"] = {**(data.get("container") or {}), "image": container_image}
    if repository:
        data["code"] = {"git": repository}
    data = _with_place(data, image=image, cluster=cluster)

    experiment = validate(Experiment, data, document.where, "Correct it; `bakery docs experiments` has the keys.")
    places = [place for place in (experiment.image, experiment.cluster, experiment.hosts) if place is not None]
    if len(places) != 1:
        remedy = "Give one of `image`, `cluster` and `hosts`."
        raise BadInput(f"{path}:1: an experiment needs one place to run.", remedy)
    experiment = _anchored(experiment, path.absolute().parent)
    if experiment.code.sync and not experiment.code.sync.is_dir():
        cause = f"{document.where(('code', 'sync'))}: {experiment.code.sync} is not a folder."
        raise BadInput(cause, "Check the path.")

    if runner:
        return ExperimentFile(experiment, path, text, runner.label(), runner.code_folder())
    name = experiment.name or re.sub(r"[^\w.-]", "_", path.stem)
    return ExperimentFile(experiment, path, text, label=name, code_folder=f"experiments/{name}")


def _require_json(path: Path, text: str) -> None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}: {error}.", "Correct the JSON there.") from None
    except RecursionError:
        raise BadInput(f"{path}:1: nested too deeply.", "Simplify it.") from None


def _with_place(data: Json, **options: str | None) -> Json:
    """The keys, with the place to run that an option gives in place of the file's own."""
    given = {key: value for key, value in options.items() if value is not None}
    if not given:
        return data
    return {key: value for key, value in data.items() if key not in _PLACES} | given


def _anchored(experiment: Experiment, folder: Path) -> Experiment:
    """The experiment with its paths taken from the file's folder. Only the archive's stays as it is."""

    def absolute(value: T) -> T | Path:
        return folder / value.expanduser() if isinstance(value, Path) else value

    code = experiment.code.model_copy(update={"sync": absolute(experiment.code.sync)})
    hosts = experiment.hosts
    if hosts:
        paths = {"addresses": absolute(hosts.addresses), "private": absolute(hosts.private), "key": absolute(hosts.key)}
        hosts = hosts.model_copy(update=paths)
    return experiment.model_copy(update={"code": code, "hosts": hosts})
