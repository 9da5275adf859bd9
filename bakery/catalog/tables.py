"""The tables of systems, GPUs and instance types: the shipped rows, then those of a project's catalog.yaml."""

import csv
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from bakery.catalog import instance_types
from bakery.catalog.formats import INSTANCE_TYPE
from bakery.catalog.gpus import Gpu
from bakery.catalog.instance_types import InstanceType, TypeRow, family_of
from bakery.catalog.systems import Arch, System
from bakery.catalog.target import Target
from bakery.core import files
from bakery.core.errors import BadInput, suggest
from bakery.core.files import Json
from bakery.core.validation import KeyPath, Model, matching, validate

FILE = Path("catalog.yaml")
_REMEDY = "Correct the catalog; `bakery docs components` has its keys."

_SystemName = Annotated[str, matching(r"[a-z][a-z0-9_.-]*", "a name of small letters, digits and -_.")]
_TypeOrFamily = Annotated[
    str, matching(rf"{INSTANCE_TYPE}|[a-z][a-z0-9-]*\.\*", "an instance type such as p5.48xlarge, or a family: p5.*")
]


class _CatalogFile(Model):
    schema_: Literal[1] = Field(1, alias="schema")
    systems: dict[_SystemName, System] = Field({})
    gpus: dict[str, Gpu] = Field({})
    instance_types: dict[_TypeOrFamily, TypeRow] = Field({})


@dataclass(frozen=True)
class Tables:
    """All that is known of systems and hardware in one project."""

    systems: Mapping[str, System]
    gpus: Mapping[str, Gpu]
    type_rows: tuple[Mapping[str, TypeRow], ...]  # shipped, then the project's; each corrects what came before

    def gpu(self, name: str) -> Gpu | None:
        """The GPU of this name in any letter case, or the one that EC2 calls so."""
        for gpu in self.gpus.values():
            if name.lower() == gpu.name.lower() or name == (gpu.ec2_name or f"NVIDIA {gpu.name}"):
                return gpu
        return None

    def instance_type(self, name: str) -> InstanceType | None:
        """The type of this name, or None if no table names it. A family's row alone does not make a type known."""
        described = _described_types().get(name)
        if described is None and not any(name in rows for rows in self.type_rows):
            return None
        columns = dict(described or {})
        for rows in self.type_rows:
            for key in (f"{family_of(name)}.*", name):
                if key in rows:
                    columns |= rows[key].model_dump(exclude_unset=True)
        row = TypeRow.model_validate(columns)
        return InstanceType.of(name, row, self.gpu(row.gpu) if row.gpu else None, accelerator=row.gpu)

    def instance_type_names(self, family: str | None = None) -> list[str]:
        """The names of all known types, or of one family's."""
        added = [key for rows in self.type_rows for key in rows if not key.endswith("*")]
        start = f"{family}." if family else ""
        return sorted({name for name in (*_described_types(), *added) if name.startswith(start)})

    def instance_types(self, names: Iterable[str]) -> list[InstanceType]:
        """The types of these names, leaving out any that is unknown."""
        found = [self.instance_type(name) for name in names]
        return [kind for kind in found if kind]

    def arch_of(self, instance_type: str) -> Arch:
        """The type's architecture, which is a guess for a type that is newer than the tables."""
        known = self.instance_type(instance_type)
        return known.arch if known else instance_types.guess_arch(instance_type)

    def target(self, system: str, arch: Arch, type_names: Iterable[str]) -> Target:
        names = tuple(type_names)
        return Target(self.systems[system], arch, names, tuple(self.instance_types(names)))

    def min_cuda_that_runs_on(self, gpu: Gpu) -> str | None:
        """The oldest CUDA whose binaries can run on the GPU, though it may be unable to compile for that very one."""
        generation = [other for other in self.gpus.values() if other.generation == gpu.generation]
        return min(generation, key=lambda other: other.capability).min_cuda


def load(path: Path = FILE) -> Tables:
    """The tables as they are now, with the rows of the catalog.yaml at `path` if there is one."""
    if not path.exists():
        return shipped()
    return _with_catalog(files.read_text(path), str(path))


@cache
def shipped() -> Tables:
    """The tables without any project's rows. They are TOML and CSV, which are read far more quickly than YAML."""
    systems = {name: System(name=name, **row) for name, row in _shipped_rows("systems").items()}
    gpus = {name: Gpu(name=name, **row) for name, row in _shipped_rows("gpus").items()}
    type_rows = {name: TypeRow(**row) for name, row in _shipped_rows("instance_types").items()}
    return Tables(systems, gpus, (type_rows,))


def _shipped_rows(table: str) -> Json:
    return tomllib.loads(Path(__file__).with_name(f"{table}.toml").read_text("utf-8"))


@cache
def _described_types() -> dict[str, Json]:
    """By name, the columns of a `TypeRow` that EC2 describes."""
    described = {}
    lines = instance_types.TABLE.read_text("utf-8").splitlines()
    for name, arch, efas, accelerator, count in csv.reader(lines[1:]):
        described[name] = {"arch": arch, "efas": efas, "gpu": accelerator or None, "gpus": count or None}
    return described


@lru_cache(maxsize=8)
def _with_catalog(text: str, origin: str) -> Tables:
    """Remembered by the file's text, so that neither an edit nor another working folder meets a stale result."""
    from bakery.core import yamlfile  # slow to import, and most projects have no catalog

    document = yamlfile.parse(text, origin)

    def where(path: KeyPath) -> str:
        return document.where(path) if path else f"{origin}:1"

    base = shipped()
    own = validate(_CatalogFile, _with_whole_rows(document.data, base), where, _REMEDY)
    tables = Tables(
        systems={**base.systems, **own.systems},
        gpus={**base.gpus, **{gpu.name: gpu for gpu in own.gpus.values()}},
        type_rows=(*base.type_rows, own.instance_types),
    )
    for name, row in own.instance_types.items():
        if name.endswith("*") and not tables.instance_type_names(family_of(name)):
            cause = f"instance_types.{name}: no known type is of that family. Name a new type in full."
            raise BadInput(f"{where(('instance_types', name))}: {cause}", _REMEDY)
        problem = _gpu_problem(tables, name, row)
        if problem:
            column, cause = problem
            raise BadInput(f"{where(('instance_types', name, column))}: instance_types.{name}: {cause}", _REMEDY)
    return tables


def _with_whole_rows(data: Any, base: Tables) -> Any:
    """The file's data, with each system and GPU laid over the shipped row that it corrects. Validation comes later."""
    if data is None:
        return {}
    if not isinstance(data, dict):
        return data
    sections = {name: rows for name, rows in data.items() if rows is not None}
    for name, row in _rows_in(sections.get("systems")).items():
        defaults = {"title": name, "libstdcxx": row.get("gcc", 0)}
        under = base.systems[name].model_dump() if name in base.systems else defaults
        sections["systems"][name] = under | row | {"name": name}
    for name, row in _rows_in(sections.get("gpus")).items():
        known = base.gpu(name)
        if known:
            sections["gpus"][name] = known.model_dump() | row | {"name": known.name}
        else:
            sections["gpus"][name] = row | {"name": name}
    return sections


def _rows_in(section: Any) -> dict[str, Json]:
    if not isinstance(section, dict):
        return {}
    return {name: row for name, row in section.items() if isinstance(row, dict)}


def _gpu_problem(tables: Tables, name: str, row: TypeRow) -> tuple[str, str] | None:
    """The column at fault and the cause, if a project's row of an instance type has GPUs that make no sense."""
    if row.gpu and not tables.gpu(row.gpu):
        return "gpu", f"there is no GPU '{row.gpu}'. {suggest(row.gpu, tables.gpus)} Or add it under `gpus`."
    if row.gpu and row.gpus == 0:
        return "gpus", "it has a `gpu`, so `gpus` is at least 1."
    kind = tables.instance_type(name)
    if row.gpus and kind and not kind.gpu:
        return "gpus", "it has `gpus`, so name their kind with `gpu`."
    return None
