"""bakery.lock: pins by recipe, sorted so that a change is a small diff."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from bakery.catalog.formats import Sha256
from bakery.core import files
from bakery.core.errors import BadInput, BakeryError
from bakery.core.validation import Model, matching, validate
from bakery.recipe.lock.packages import CondaPackage, pip_name_and_version

FILE = Path("bakery.lock")
_LARGEST = 32 * files.MIB


class BasePin(Model):
    request: str
    owner: str
    name: str


class ArchivePin(Model):
    source: str
    sha256: Sha256


class EnvironmentPin(Model):
    request: str
    conda: tuple[Annotated[str, AfterValidator(lambda line: str(CondaPackage.parse(line)))], ...]
    pip: tuple[Annotated[str, matching(r"[\w.-]+(==| @ )\S+( --hash=sha256:\w+)*", "a pinned pip package")], ...] = ()

    def versions(self) -> dict[str, str]:
        conda = {p.name: f"{p.version} {p.build}" for p in map(CondaPackage.parse, self.conda)}
        return conda | {f"{name} (pip)": version for name, version in map(pip_name_and_version, self.pip)}


class Pins(Model):
    base: BasePin | None = None
    archives: dict[str, ArchivePin] = {}  # noqa: RUF012 (pydantic copies it)
    environments: dict[str, EnvironmentPin] = {}  # noqa: RUF012

    def plain(self) -> files.Json:
        return self.model_dump(mode="json", exclude_defaults=True)

    def _flat(self) -> dict[str, str]:
        flat = {"base": self.base.name} if self.base else {}
        flat |= {f"archive {name}": f"{pin.source} {pin.sha256}" for name, pin in self.archives.items()}
        for name, pin in self.environments.items():
            flat |= {f"{name}: {package}": version for package, version in pin.versions().items()}
        return flat

    def moves_since(self, old: "Pins") -> Iterator[str]:
        """One line for each pin that changed. A whole new environment is one line too."""
        new_environments = self.environments.keys() - old.environments.keys()
        for name in sorted(new_environments):
            count = len(self.environments[name].versions())
            yield f"{name}: pinned {count} package{'s' * (count != 1)}"
        before, after = old._flat(), self._flat()
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) != after.get(key) and key.partition(": ")[0] not in new_environments:
                yield f"{key}: {before.get(key, 'none')} -> {after.get(key, 'none')}"


class _Lock(Model):
    recipes: dict[str, Pins]


def read(path: Path) -> dict[str, Pins]:
    if not path.exists():
        return {}
    text = files.read_text(path, _LARGEST)
    remedy = f"Restore {path} from version control, or delete it and run `bakery lock`."

    def distinct(pairs: list[tuple[str, Any]]) -> files.Json:
        keys = [key for key, _ in pairs]
        if repeated := next((key for key in keys if keys.count(key) > 1), None):
            raise BadInput(f"{place(repeated, last=True)}: the key '{repeated}' stands twice.", remedy)
        return dict(pairs)

    def place(*keys: str | int, last: bool = False) -> str:
        at = 0
        for key in keys:
            at = max(at, text.rfind(f'"{key}"') if last else text.find(f'"{key}"', at))
        return f"{path}:{text.count(chr(10), 0, at) + 1}"

    try:
        json.loads(text, object_pairs_hook=distinct)
        document = files.load_versioned(text, path)
    except json.JSONDecodeError as error:
        cause = "it has a merge conflict" if "\n<<<<<<<" in text else error.msg
        raise BadInput(f"{path}:{error.lineno}: {cause}.", remedy) from None
    except RecursionError:
        raise BadInput(f"{path}:1: nested too deeply.", remedy) from None
    except BakeryError as error:
        raise BadInput(error.message, error.remedy) from None
    return validate(_Lock, document, lambda keys: place(*keys), remedy).recipes


def write(path: Path, name: str, pins: Pins) -> None:
    """Set one recipe's pins. Two builds may do so at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        recipes = read(path)
        if recipes.get(name, Pins()) != pins:
            plain = {recipe: entry.plain() for recipe, entry in (recipes | {name: pins}).items() if entry.plain()}
            files.write_atomic(path, files.dump_versioned({"recipes": json.loads(json.dumps(plain, sort_keys=True))}))
