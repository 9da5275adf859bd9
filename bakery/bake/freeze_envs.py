"""The part of a BuildSpec that comes from a recipe's conda envs and their pins."""

from bakery.bake.spec import Download, PinnedEnvironment
from bakery.core.frozen import FrozenFile
from bakery.recipe.lock import addresses, specs
from bakery.recipe.lock.lockfile import Pins
from bakery.recipe.model import Recipe

# These have had their effect on the lock. On the builder, a checkout would fail for want of a hash.
_ONLY_FOR_SOLVING = ("--require-hashes", "--use-feature")


def environments(recipe: Recipe, pins: Pins) -> dict[str, PinnedEnvironment]:
    pinned = {}
    for name, wanted in recipe.environments().items():
        if pin := pins.environments.get(name):
            found = specs.of(wanted)
            options = tuple(option.line.text for option in found.pip.options if option.name not in _ONLY_FOR_SOLVING)
            pip = tuple(addresses.for_builder(package, found.pip_lines()) for package in pin.pip)
            pinned[name] = PinnedEnvironment(pin.conda, pip, options, pin.compiled)
    return pinned


def local_packages(pins: Pins) -> dict[str, Download]:
    """The packages that are files of this machine. They are uploaded, as local archives are."""
    downloads = {}
    for pin in pins.environments.values():
        for path, sha256 in pin.local_files().items():
            file = FrozenFile(".", 0o644, sha256=sha256, source=path.absolute())
            downloads[upload_name(path.name, sha256)] = Download(f"file:{path.name}", sha256, file=file)
    return downloads


def upload_name(file_name: str, sha256: str) -> str:
    """pip and micromamba read a package's name from its file's, and two envs may have different files of one name."""
    return f"package-{sha256[:12]}/{file_name}"


def variables(recipe: Recipe) -> dict[str, dict[str, str]]:
    """The `variables` of each env that has some."""
    found = {name.removeprefix("envs/"): specs.of(wanted) for name, wanted in recipe.environments().items()}
    return {name: env.file.variables for name, env in found.items() if env.file.variables}
