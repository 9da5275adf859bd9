"""Keeping the secrets among an experiment's variables out of its archive."""

import io
import json
import mmap
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from bakery.core import progress, redact
from bakery.core.spellings import Spellings
from bakery.experiment.load import ExperimentFile

# As git does, this takes a file for text if its start has no NUL.
_START = 8000


def config_text(file: ExperimentFile) -> str:
    """The experiment's file. Secret variables are masked as data, since a file can spell a value in many ways."""
    if not redact.shows_signs(file.experiment.variables):
        return redact.text(file.text)
    if file.path.suffix.lower() == ".json":
        return redact.text(json.dumps(_with_variables_masked(json.loads(file.text)), indent=2) + "\n")
    yaml = YAML()  # it keeps the comments
    yaml.preserve_quotes = True
    text = io.StringIO()
    yaml.dump(_with_variables_masked(yaml.load(file.text)), text)
    return redact.text(text.getvalue())


def _with_variables_masked(document: Any) -> Any:
    variables = document.get("variables") or {}
    for name in variables:
        if redact.is_secret(str(name), variables[name]):
            variables[name] = redact.MASK
    return document


def mask_fetched(archive: Path, file: ExperimentFile) -> None:
    """Mask the secret variables' values in the text files that the nodes wrote, and warn of other files with one."""
    secrets = [value.strip() for value in redact.secrets_in(file.experiment.variables)]
    if any(0 < len(value) < redact.SHORTEST for value in secrets):
        progress.warn(f"A secret variable has under {redact.SHORTEST} characters, so the nodes' logs may show it.")
    patterns = [Spellings(value).pattern for value in secrets if len(value) >= redact.SHORTEST]
    patterns += [rf"\b{re.escape(name)}=" for name in file.experiment.variables if redact.is_secret_name(name)]
    if not patterns:
        return
    compiled = [re.compile(os.fsencode(pattern)) for pattern in patterns]
    for path in sorted(archive.glob("rank-*/**/*")):
        if path.is_symlink() or not path.is_file() or path.stat().st_size == 0:
            continue
        with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            holds_secret = any(pattern.search(content) for pattern in compiled)
            is_text = b"\0" not in content[:_START]
        if holds_secret and is_text:
            _mask_lines(path)
        elif holds_secret:
            progress.warn(f"{path} holds a secret. It is not text, so a mask would break it: do not share it.")


def _mask_lines(path: Path) -> None:
    with path.open("rb") as source, tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as masked:
        for line in source:
            masked.write(os.fsencode(redact.text(os.fsdecode(line))))
    shutil.copystat(path, masked.name)
    os.replace(masked.name, path)
