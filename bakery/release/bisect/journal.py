"""What an unfinished bisection has found so far. It is kept on this machine, as its cluster's key is."""

import hashlib
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bakery import aws
from bakery.core import files, times
from bakery.core.errors import BakeryError, Damaged
from bakery.core.files import Json
from bakery.registry.bisections import Step
from bakery.registry.document import Document

_IF_DAMAGED = "--restart begins the bisection afresh."


class Progress(Document):
    """The journal's file."""

    id: str
    steps: list[Step]
    cost: float | None  # of the clusters that have ended, and the bakes

    @classmethod
    def new(cls) -> Self:
        return cls(id=f"{times.now():%Y%m%dT%H%M%S}-{secrets.token_hex(4)}", steps=[], cost=0)


@dataclass
class Journal:
    """The progress of one question. Every change is on disk at once."""

    path: Path
    progress: Progress

    @property
    def id(self) -> str:
        return self.progress.id

    @property
    def steps(self) -> list[Step]:
        return self.progress.steps

    @property
    def log(self) -> Path:
        """The file for what the trials print, which outlasts the journal."""
        return self.path.with_name(f"{self.id}.log")

    def save(self) -> None:
        files.write_atomic(self.path, files.dump_versioned(self.progress.plain()), 0o600)

    def add(self, step: Step) -> None:
        self._change(steps=[*self.steps, step])

    def discard(self, doubted: list[Step]) -> None:
        """Keep these steps as trials that were made, but that decide nothing."""
        marked = [step.model_copy(update={"discarded": True}) if step in doubted else step for step in self.steps]
        self._change(steps=marked)

    def cost_with(self, more: float | None) -> float | None:
        """The cost so far with another part. One that is unknown makes the whole so."""
        known = self.progress.cost
        return None if more is None or known is None else round(known + more, 4)

    def charge(self, cost: float | None) -> None:
        self._change(cost=self.cost_with(cost))

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def _change(self, **fields: object) -> None:
        self.progress = self.progress.model_copy(update=fields)
        self.save()


@contextmanager
def claimed(cloud: aws.Cloud, question: Json) -> Iterator[Path]:
    """The path of the question's journal, which no other run may use during the block."""
    identity = json.dumps([cloud.is_local, cloud.account, cloud.region, question], sort_keys=True)
    path = cloud.settings.home / "bisections" / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"

    def refuse() -> None:
        raise BakeryError("This bisection is already running on this machine.", "Wait for it, or interrupt it.")

    with files.locked(path.with_suffix(".lock"), on_wait=refuse):
        yield path


def read(path: Path) -> Journal | None:
    """The journal that an earlier run has left, or None."""
    if not path.exists():
        return None
    try:
        return Journal(path, Progress.parse(files.load_versioned(files.read_bytes(path), path), str(path)))
    except Damaged as damage:
        damage.remedy = _IF_DAMAGED
        raise
