"""All that an env asks for, from its recipe and its files."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from bakery.catalog.component import Environment
from bakery.core import files, secret_signs
from bakery.core.errors import BadInput
from bakery.recipe import secret_values
from bakery.recipe.lock import environment_file, requirements
from bakery.recipe.lock.environment_file import Caveat, EnvironmentFile
from bakery.recipe.lock.packages import CHANNEL, channel_name
from bakery.recipe.lock.requirements import Line, PipSpecs

DEFAULT_PYTHON = "python=3.12"
_DEFAULTS = ("defaults", "pkgs/main", "pkgs/r", "pkgs/free", "pkgs/msys2")
_IN_THE_RECIPE = "the recipe"


@dataclass
class Specs:
    """An env's packages and channels. Its files are read in, and their selectors applied."""

    conda: list[Line] = field(default_factory=list)
    pip: PipSpecs = field(default_factory=PipSpecs)
    channels: list[str] = field(default_factory=list)  # names and URLs; a folder as `file:PATH`
    channel_places: dict[str, str] = field(default_factory=dict)  # where each that the user names first stands
    file: EnvironmentFile = field(default_factory=EnvironmentFile)
    caveats: list[Caveat] = field(default_factory=list)
    implied: list[str] = field(default_factory=list)  # Python and pip, if it needs them and does not name them
    in_place_of_defaults: bool = False

    def conda_specs(self) -> list[str]:
        return sorted([*(line.text for line in self.conda), *self.implied])

    def pip_lines(self) -> list[str]:
        """The options, requirements and constraints."""
        return [line.text for line in self.pip.lines()]


def conda_name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.rpartition("::")[2])[0].lower()


def of(environment: Environment) -> Specs:
    """The env's specs. However often this is called, each file is read once."""

    def read_text(path: Path) -> str:
        if path not in environment.texts:
            environment.texts[path] = files.read_text(path)
        return environment.texts[path]

    specs = Specs()
    if environment.file:
        specs.file = environment_file.parse(environment.file, read_text(environment.file), environment.arch)
        specs.caveats += specs.file.caveats
    _add_channels(specs)
    for line in specs.file.conda:
        _add_conda_spec(specs, replace(line, text=requirements.without_spaces(line.text)))
    for spec in environment.conda:
        _add_conda_spec(specs, Line(spec, _IN_THE_RECIPE))

    reader = requirements.Reader(specs.pip, read_text)
    for line in specs.file.pip:
        reader.add_line(line.text, line.where, line.folder)
    for spec in environment.pip:
        reader.add_line(spec, _IN_THE_RECIPE, None)
    if environment.requirements:
        reader.add_file(environment.requirements)
        if not read_text(environment.requirements).strip():
            message = f"{requirements.shown(environment.requirements)} is empty."
            specs.caveats.append(Caveat(message, "Write it again, or remove the env's `requirements`."))
    secret_values.remember_those_in(specs.pip_lines())

    if specs.pip.lines() or environment.requirements or not specs.conda:
        named = {conda_name(line.text) for line in specs.conda}
        specs.implied = [spec for spec in (DEFAULT_PYTHON, "pip") if conda_name(spec) not in named]
    return specs


def _add_channels(specs: Specs) -> None:
    """conda puts the configured channels after a file's, unless it says `nodefaults`. An image's is conda-forge."""
    listed = [line for line in specs.file.channels if line.text != "nodefaults"]
    channels = [_channel(specs, line.text, line) for line in listed if line.text not in _DEFAULTS]
    for line in listed:
        if line.text in _DEFAULTS:
            _replace_defaults(specs, line)
    if specs.in_place_of_defaults or not channels or len(listed) == len(specs.file.channels):
        channels.append(CHANNEL)
    specs.channels = list(dict.fromkeys(channels))


def _replace_defaults(specs: Specs, line: Line) -> None:
    if not specs.in_place_of_defaults:
        message = f"{line.where}: {CHANNEL} is used in place of `defaults`, for which Anaconda may ask a licence."
        specs.caveats.append(
            Caveat(message, f"Write {CHANNEL} there, or the address of Anaconda's channel if you have one.")
        )
    specs.in_place_of_defaults = True


def _channel(specs: Specs, written: str, line: Line) -> str:
    if written in _DEFAULTS:
        _replace_defaults(specs, line)
        return CHANNEL
    channel = _standard_channel(written, line)
    specs.channel_places.setdefault(channel, line.where)
    return channel


def _standard_channel(written: str, line: Line) -> str:
    if re.search(r"://[^/]*@|/t/|[$?]", written) or secret_signs.mask(written) != written:
        cause = f"{line.where}: bakery cannot honour a channel with credentials or variables in its address."
        raise BadInput(cause, "Use a channel that needs none, or copy its packages to a folder and name that.")
    if re.match(r"file:|[./~]", written):
        folder = requirements.local_path(written, line.folder)
        assert folder
        return f"file:{requirements.shown(folder.resolve())}"
    if not re.fullmatch(r"https?://\S+|[\w.-]+(/[\w.-]+)*/?", written):
        raise BadInput(f"{line.where}: '{written}' is not a channel.", "Give a name, an https:// address or a folder.")
    return channel_name(written) if "://" in written else written.removesuffix("/")


def _add_conda_spec(specs: Specs, line: Line) -> None:
    """A spec may name its channel, as in `pytorch::torchvision`. That one is searched last for the others."""
    written, separator, spec = line.text.rpartition("::")
    if line.text.startswith("-") or re.search(r"^git\+| @ ", spec):
        raise BadInput(f"{line}: this is for pip, not for conda.", "Move it under `pip:`.")
    if "://" in spec:
        cause = f"{line.where}: bakery cannot honour a conda package that is named by its address."
        raise BadInput(cause, "Write it as CHANNEL::NAME=VERSION=BUILD.")
    if separator:
        written = re.sub(r"/(noarch|linux-\w+)$", "", written)
        channel = _channel(specs, written, line)
        if channel not in specs.channels:
            specs.channels.append(channel)
        if written in _DEFAULTS:
            line = replace(line, text=spec)
        elif channel.startswith("file:"):
            line = replace(line, text=f"{channel}::{spec}")
    specs.conda.append(line)
