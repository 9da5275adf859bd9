"""The journal of a bake that can be resumed. Ansible writes it, through ansible/resume/bakery_journal.py.

request.json        what the next run of Ansible is to do
N.pickle            Ansible's variables after step N
N.json              written once step N is done: the variables that were withheld, each with the step that set it
notifications.json  the handlers that were notified; written as Ansible starts
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakery.bake.resume import steps
from bakery.bake.spec import BuildSpec
from bakery.core import assets, files


@dataclass(frozen=True)
class Journal:
    """A folder inside that of a bake's lease, so that it ends with the builder."""

    folder: Path

    @classmethod
    def of(cls, lease_folder: Path) -> "Journal":
        return cls(lease_folder / "journal")

    def has_begun(self) -> bool:
        """Whether Ansible has started. A builder that failed before that has not had its first boot checked."""
        return (self.folder / "notifications.json").exists()

    def steps_done(self) -> int:
        """How many steps are done, from the first on."""
        count = 0
        while (self.folder / f"{count}.json").exists():
            count += 1
        return count

    def withheld(self, first: int) -> list[tuple[str, int]]:
        """The variables that a run from step `first` would lack, each with the step that sets it."""
        if first == 0:
            return []
        return [(name, step) for name, step in json.loads((self.folder / f"{first - 1}.json").read_text())]

    def request(self, spec: BuildSpec, first: int = 0, repeated: Sequence[int] = ()) -> None:
        """Have the next run start at step `first`, and also run the `repeated` steps before it."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for step in reversed(range(first, self.steps_done())):
            (self.folder / f"{step}.json").unlink()
        request = {"first": first, "repeated": list(repeated), "steps": steps.keys(spec)}
        files.write_atomic(self.folder / "request.json", json.dumps(request))

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """The environment variables that put our strategy round the one that Ansible has in `env`."""
        folders = filter(None, [str(assets.ANSIBLE / "resume"), env.get("ANSIBLE_STRATEGY_PLUGINS")])
        return {
            "ANSIBLE_STRATEGY": "bakery_journal",
            "ANSIBLE_STRATEGY_PLUGINS": os.pathsep.join(folders),
            "BAKERY_STRATEGY": env.get("ANSIBLE_STRATEGY", "linear"),
            "BAKERY_JOURNAL": str(self.folder),
        }
