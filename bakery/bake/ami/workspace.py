"""The folder in which Packer runs: template, playbook, roles, variables and the builder's inputs."""

import io
import json
import shlex
import shutil
import tarfile
from pathlib import Path
from typing import Any

from bakery.aws import deadline
from bakery.bake import playbook, roles
from bakery.bake.ami import template
from bakery.core import assets, download, files, trees
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe import role_order
from bakery.recipe.lock import solve
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.lock.packages import CondaPackage
from bakery.recipe.model import Recipe
from bakery.remote import ssh

NAMES = (template.FILE, "ansible", "deadline.sh", "inputs.tar")


def write(
    folder: Path, recipe: Recipe, pins: Pins, manifest: Json, settings: Settings, launch: template.Launch
) -> None:
    ansible = folder / "ansible"
    ansible.mkdir(parents=True)
    for name in ("ansible.cfg", "bake.yml"):
        shutil.copyfile(assets.ANSIBLE / name, ansible / name)
    trees.copy(assets.ANSIBLE / "callback_plugins", ansible / "callback_plugins")
    trees.copy(assets.ANSIBLE / "playbook", ansible / "playbook")
    ordered = role_order.of_bake(recipe)
    for role in ordered:
        trees.copy(role.folder, ansible / playbook.folder_of(role))

    file_names = {name: playbook.file_name(archive.url) for name, archive in recipe.archives().items()}
    variables = roles.for_bake(recipe) | playbook.variables(ordered, file_names)
    variables["ansible_python_interpreter"] = variables["bakery_python"]
    if launch.route == "session_manager":
        proxy = shlex.join(ssh.proxy_command(launch.region, settings.profile, "%h"))
        variables["ansible_ssh_common_args"] = shlex.join(["-o", f"ProxyCommand={proxy}"])
    text = "".join(f"{_as_text(name, key=True)}: {_as_text(value)}\n" for name, value in variables.items())
    files.write_atomic(ansible / "variables.yml", text, 0o600)

    (folder / "deadline.sh").write_text(deadline.user_data("@EXPIRES@"))
    (folder / template.FILE).write_text(template.render(recipe, settings, launch))
    with tarfile.open(folder / "inputs.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        _pack(archive, recipe, pins, manifest)


def _as_text(value: Any, key: bool = False) -> str:
    """YAML in which each string is `!unsafe`, so that Ansible never takes it for a template."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_text(k)}: {_as_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_text, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    quoted = "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\U{ord(c):08x}" for c in value)
    return f'"{quoted}"' if key or "{" not in value else f'!unsafe "{quoted}"'


def _pack(archive: tarfile.TarFile, recipe: Recipe, pins: Pins, manifest: Json) -> None:
    """It unpacks to /var/tmp/bakery on the builder."""

    def add_text(name: str, text: str, mode: int = 0o644) -> None:
        member = tarfile.TarInfo(f"bakery/{name}")
        member.size, member.mode = len(text.encode()), mode
        archive.addfile(member, io.BytesIO(text.encode()))

    def add_tree(name: str, top: Path) -> None:
        for entry in trees.walk(top, follow=False):
            member = tarfile.TarInfo(str(Path("bakery", name, entry.name)))
            member.mode = entry.mode
            if entry.link or entry.path.is_dir():
                member.type, member.linkname = (tarfile.SYMTYPE, entry.link) if entry.link else (tarfile.DIRTYPE, "")
                archive.addfile(member)
            else:
                member.size = entry.path.stat().st_size
                with entry.path.open("rb") as content:
                    archive.addfile(member, content)

    for helper in sorted((assets.ROLES / "prepare/files/bin").iterdir()):
        add_text(f"bin/{helper.stem}", helper.read_text(), 0o755)  # commands, so without `.sh`
    add_text("packager", f"{recipe.system.packager}\n")
    if recipe.spec.before:
        add_text("prefetch-later", "")
    add_text("manifest.json", files.dump_versioned(manifest))
    for index, (_, source) in enumerate(roles.placed_files(recipe)):
        add_tree(f"files/{index}", source)
    for name, item in recipe.archives().items():
        expected = "signed" if item.signed else pins.archives[name].sha256 if name in pins.archives else None
        url = item.url
        if name in pins.archives and pins.archives[name].source == item.alternative:
            url = pins.archives[name].source  # the lock's checksum is of that file
        path = download.local_path(url)
        if expected:
            add_text(f"downloads/{name}", f"{path.name if path else url}\n{expected}\n", 0o600)
        if path:
            add_tree(f"archives/{name}", path)
    for name, wanted in recipe.environments().items():
        if not (pin := pins.environments.get(name)):
            continue
        packages = list(map(CondaPackage.parse, pin.conda))
        if name == "micromamba":
            tool = next(package for package in packages if package.name == name)
            add_text(f"downloads/{name}", f"{tool.url}\n{tool.sha256}\n")
            continue
        add_text(f"packages/{name}.conda", "@EXPLICIT\n" + "".join(f"{p.url}#sha256:{p.sha256}\n" for p in packages))
        options = [line for line in solve.pip_lines(wanted) if line.startswith("-")]
        # pip refuses a file that mixes packages with hashes and checkouts, which have none.
        for suffix, hashed in (("pip", True), ("checkouts", False)):
            if lines := [line for line in pin.pip if (" --hash=" in line) == hashed]:
                add_text(f"packages/{name}.{suffix}", "\n".join([*options, *lines, ""]), 0o600)
