"""From a recipe and its pins to a BuildSpec. This is the one place where a build reads roles and files."""

import copy
import hashlib
import stat
from pathlib import Path

from bakery.bake import freeze_envs, freeze_roles
from bakery.bake.spec import BuildSpec, Disk, Download, FrozenScript, Upload, Variables
from bakery.catalog.component import Archive
from bakery.checks import sources
from bakery.core import assets, download
from bakery.core.files import Json
from bakery.core.frozen import FrozenFile, Reader
from bakery.recipe import role_order, scripts, variables
from bakery.recipe.lock.lockfile import ArchivePin, Pins
from bakery.recipe.model import Recipe

_PLAYBOOK = ("ansible.cfg", "bake.yml", "playbook", "action_plugins", "callback_plugins")


def freeze(recipe: Recipe, pins: Pins, base_id: str, kms_key: str | None, reader: Reader) -> BuildSpec:
    """The recipe's BuildSpec, with its files as they are now."""
    builder = recipe.written.builder
    uploads = tuple(Upload(target, reader.tree(source, follow=False)) for target, source in placed_files(recipe))
    roles, dependencies = freeze_roles.of(role_order.of_bake(recipe), recipe.written.vars, recipe.galaxy, reader)
    archives = {
        name: _download(archive, pins.archives.get(name), reader) for name, archive in recipe.archives().items()
    }
    return BuildSpec(
        base_id=base_id,
        os_release=recipe.system.release,
        disk=Disk(
            recipe.disk_gib, builder.disk_type, builder.disk_iops, builder.disk_throughput, kms_key, recipe.encrypted
        ),
        template=reader.tree(assets.PACKER / "bake.pkr.hcl.j2")[0],
        playbook={name: reader.tree(assets.ANSIBLE / name) for name in _PLAYBOOK},
        roles=roles,
        dependencies=dependencies,
        variables=variables_of(recipe),
        uploads=uploads,
        scripts=tuple(_script(name, script) for name, script in scripts.by_name(recipe.written.scripts).items()),
        downloads=archives | freeze_envs.local_packages(pins),
        environments=freeze_envs.environments(recipe, pins),
        checks=sources.of(recipe, reader),
    )


def placed_files(recipe: Recipe) -> list[tuple[str, Path]]:
    """Each destination and its source, a folder before what goes inside it."""
    placed = []
    for source, destination in recipe.written.files.items():
        if destination.endswith("/") and source.is_file():
            destination += source.name
        placed.append((destination, source))
    return sorted(placed, key=lambda pair: (pair[0], pair[1].name))


def _script(name: str, script: scripts.Script) -> FrozenScript:
    content = script.text().encode()
    # A file's mode counts for nothing but this: the record keeps no text that others may not read.
    is_private = script.file is not None and not script.file.stat().st_mode & stat.S_IROTH
    file = FrozenFile(".", 0o700 if is_private else 0o755, sha256=hashlib.sha256(content).hexdigest(), content=content)
    return FrozenScript(name, script.user, file)


def variables_of(recipe: Recipe) -> Variables:
    """The variables that the recipe's roles get."""
    # Of a component that this bake adds to, such as more conda envs, roles get only the addition.
    ours = variables.describing(recipe) | variables.of_components(recipe, recipe.own)
    if of_envs := freeze_envs.variables(recipe):
        ours["conda_variables"] = of_envs
    prefixes = {name: component.definition.prefix for name, component in recipe.components.present().items()}
    components: dict[str, Json] = {name: {} for name in prefixes}
    derived = {}
    for variable, value in ours.items():
        owners = [name for name, prefix in prefixes.items() if variable.startswith(prefix)]
        if owners:
            components[max(owners, key=len)][variable] = value  # nccl_tests_version is not nccl's
        else:
            derived[variable] = value
    for name in recipe.left_to_the_host:
        if not components[name]:  # so that adding one to the recipe bakes no container
            del components[name]
    return copy.deepcopy(Variables(recipe.written.vars, components, derived))


def _download(archive: Archive, pin: ArchivePin | None, reader: Reader) -> Download:
    url = archive.url
    if pin and pin.source == archive.alternative:
        url = pin.source  # the lock's checksum is of that file
    sha256 = pin.sha256 if pin else None
    path = download.local_path(url)
    if path is None:
        return Download(url, sha256, archive.signed)
    # Pinning has just hashed the file, and its private copy will be verified against that.
    file = FrozenFile(".", 0o644, sha256=sha256, source=path) if sha256 else reader.tree(path)[0]
    return Download(f"file:{path.name}", sha256, archive.signed, file)
