"""Getting Packer, and asking it for its version and its verdict on a template."""

import os
import re
import shlex
import shutil
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bakery.bake.ami import tools
from bakery.core import files, process, progress
from bakery.core.errors import BadInput, BakeryError
from bakery.core.settings import Settings
from bakery.recipe.lock.packages import CHANNEL, CondaPackage

# The last release with the amazon and ansible plugins built in, and the last under the MPL.
VERSION = "1.9.5"
_PINNED = {
    "linux-64": CondaPackage(
        f"{CHANNEL}/linux-64/packer-{VERSION}-ha8f183a_0.conda",
        "b60e7099e64993dfcc81792ec601f0e3f86702a0ee1dc71ac9d6c75b3ab385a7",
    )
}


@dataclass(frozen=True)
class Packer:
    """A Packer program on this machine, with a folder for its configuration."""

    path: Path
    version: str
    home: Path

    @property
    def needs_plugins(self) -> bool:
        """Whether it is a release without the amazon and ansible plugins built in."""
        return tuple(map(int, self.version.split(".")[:2])) >= (1, 10)

    def variables(self) -> dict[str, str]:
        """The environment variables that it runs with."""
        variables = {
            "CHECKPOINT_DISABLE": "1",
            "PACKER_NO_COLOR": "1",
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
        }
        if not self.needs_plugins:  # plugins that the user installed would replace the bundled ones
            variables["PACKER_CONFIG_DIR"] = str(self.home)
            variables["PACKER_PLUGIN_PATH"] = str(self.home / "plugins")
        return variables

    def ask(self, command: Literal["validate", "version"], folder: Path) -> tuple[int, str]:
        """The exit code and the output of a command in this folder."""
        from packerpy import PackerExecutable

        # packer-py takes neither an environment nor a folder, so it is given a script that sets them.
        argv = ["env", *(f"{name}={value}" for name, value in self.variables().items()), str(self.path)]
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            script = Path(scratch, "packer")
            script.write_text(f'#!/bin/sh\ncd {shlex.quote(str(folder))} && exec {shlex.join(argv)} "$@"\n')
            script.chmod(0o700)
            packer = PackerExecutable(str(script), machine_readable=False)
            code, out, err = packer.validate(".") if command == "validate" else packer.version()
        return code, (out + err).decode(errors="replace")

    def install_plugins(self, folder: Path) -> None:
        if self.needs_plugins:
            process.run([self.path, "init", "."], cwd=folder, env=os.environ | self.variables())

    def validate(self, folder: Path) -> None:
        """Raise if Packer refuses the template in this folder."""
        self.install_plugins(folder)
        code, output = self.ask("validate", folder.absolute())
        if code:
            raise BakeryError(f"Packer refuses the template in {folder}.", "Correct what it names.", output)


def default_path(settings: Settings) -> Path:
    """Where bakery installs its own Packer."""
    return settings.cache / "packer" / VERSION / "bin" / "packer"


def find(settings: Settings, local: bool) -> Packer:
    """The Packer that the settings name, or else our own, which is installed at first use.

    The local cloud always gets our own, since later plugins send some calls to AWS whatever the endpoint.
    """
    home = settings.cache / "packer"
    home.mkdir(parents=True, exist_ok=True)
    if local or not settings.packer:
        with files.locked(home / "install.lock"):
            if not default_path(settings).exists():
                _install(settings)
        return Packer(default_path(settings), VERSION, home)
    if path := shutil.which(settings.packer):
        _, output = Packer(Path(path).absolute(), VERSION, home).ask("version", home)
        if found := re.search(r"Packer v(\d+\.\d+\.\d+)", output):
            return Packer(Path(path).absolute(), found[1], home)
    raise BadInput(f"{settings.packer} is not a Packer that runs.", "Correct or unset BAKERY_PACKER.")


def _install(settings: Settings) -> None:
    try:
        # Where no hash is pinned, the one in the channel's index is used.
        package = _PINNED.get(tools.host_subdir()) or tools.find(f"packer={VERSION}", settings.cache)
    except BadInput as error:
        raise BakeryError(error.message, "Install Packer yourself, and set BAKERY_PACKER.") from error
    with progress.step(f"Install Packer {VERSION}"):
        tools.unpack(package, default_path(settings).parent.parent)
