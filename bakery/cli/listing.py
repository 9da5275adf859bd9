"""How --help lists commands: by job, each with the whole of its first sentence."""

import re
from collections.abc import Iterable

# A new command needs its name here, and nothing else.
JOBS = {
    "Start a project": ("init", "docs", "doctor", "local"),
    "Write a recipe": ("recipes", "check", "lock", "outdated", "schema"),
    "Bake an image": ("plan", "build", "container", "render"),
    "Look at images": ("images", "show", "shell", "inspect", "diff", "report"),
    "Audit images": ("sbom", "find", "scan"),
    "Test on a cluster": ("cluster", "bench", "run"),
    "Release and use": ("qualify", "bisect", "promote", "rollback", "history", "publish", "resolve", "export", "ci"),
    "Clean up and repair": ("prune", "pin", "unpin", "sweep", "restore-ledger"),
}


def by_job(names: Iterable[str]) -> dict[str, list[str]]:
    """The commands under their headings. One that has no job yet comes last, so that it is never hidden."""
    present = list(names)
    sections = {job: [name for name in members if name in present] for job, members in JOBS.items()}
    placed = {name for members in JOBS.values() for name in members}
    sections["Other commands"] = [name for name in present if name not in placed]
    return {heading: members for heading, members in sections.items() if members}


def summary(description: str) -> str:
    """The first sentence of a command's description."""
    return re.split(r"(?<=\.) ", " ".join(description.split()), maxsplit=1)[0]
