"""Mistakes in a recipe's scripts that show without running them."""

import os
import re
from collections.abc import Collection, Iterator

from bakery.bake import shebang
from bakery.catalog import role_files
from bakery.core import process, redact
from bakery.recipe import scripts
from bakery.recipe.model import Recipe
from bakery.recipe.rule_check import Finding
from bakery.recipe.scripts import Script

_RULE = "scripts"
# With extglob, since a script may turn it on before it uses it.
_PARSE_ONLY = ("bash", "--norc", "-O", "extglob", "-n")
_COMPLAINT = re.compile(r"line (\d+): (.*)")
_OWN_FOLDER = r"\$\{?0\b|BASH_SOURCE"
_SOURCING = re.compile(r"\s*(\.|source)\s")
_SUDO = re.compile(r"(?<![\w/.-])sudo\s")
_OF_THE_USER = re.compile(r"(?<![^\s=>:])~/|\$\{?(?:HOME|USER)\b\}?|\$\(whoami\)")
_REBOOT = re.compile(r"^(sudo\s+)?(systemctl\s+|/sbin/)?(reboot|shutdown\s+-r)(\s|$)")


def findings(recipe: Recipe) -> Iterator[Finding]:
    """What would stop the scripts of the recipe's own bake."""
    earlier: list[str] = []
    for name, script in scripts.by_name(recipe.written.scripts).items():
        text = script.text()
        place = role_files.shown(script.file) if script.file else f"the script {name}"
        if "\0" in text:
            remedy = "Save it as UTF-8. Copy a program or an installer with `files`, and call it from `run`."
            yield Finding(_RULE, "error", f"{place} is not text: it holds the character NUL.", remedy)
        elif shebang.interpreter(text)[0] == shebang.BASH:
            yield from _of_syntax(text, place)
            yield from _of_neighbours(script, text, place, earlier)
            yield from _of_its_user(script, text, place)
            yield from _of_reboots(text, place)
        earlier.append(name)


def _of_syntax(text: str, place: str) -> Iterator[Finding]:
    env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
    in_ascii = re.sub(r"[^\x00-\x7f]", "_", text)  # the locale of this machine may have no other characters
    done = process.run(_PARSE_ONLY, check=False, env=env, stdin=in_ascii)
    complaint = _COMPLAINT.search(done.stderr)
    if complaint is None:
        return
    cause = redact.text(f"{place}:{complaint[1]}: {complaint[2].removeprefix('warning: ')}.")
    if done.returncode == 0:
        yield Finding(_RULE, "warning", cause, "Correct it.")
    elif os.uname().sysname == "Darwin":
        yield Finding(_RULE, "warning", cause, "Correct it, unless it needs a newer bash than the 3.2 of macOS.")
    else:
        yield Finding(_RULE, "error", cause, "Correct it. A script in another language needs a #! line that says so.")


def _of_neighbours(script: Script, text: str, place: str, earlier: Collection[str]) -> Iterator[Finding]:
    """The files beside a script that it names. On the builder it has only the earlier scripts beside it."""
    if script.file is None:
        return
    variables = re.findall(rf"(\w+)=.*(?:{_OWN_FOLDER})", text)
    own_folder = "|".join([_OWN_FOLDER, *(rf"\$\{{?{variable}\b" for variable in variables)])
    for number, line in _lines_of_code(text):
        from_own_folder = re.findall(rf"(?:{own_folder})[^\s/]*(?:/\*\}}\"?)?/([\w.+-][\w./+-]*)", line)
        from_working_folder = re.findall(r"(?:^\s*(?:\.|source)\s+[\"']?|(?<![\w./])\./)([\w.+-][\w./+-]*)", line)
        for name in [*(name for name in from_own_folder if name not in earlier), *from_working_folder]:
            if not os.path.isfile(script.file.parent / name):
                continue
            cause = f"{place}:{number}: {name} lies beside the script here, but a script goes to the builder alone."
            remedy = "Copy it with `files`, such as to /opt/team/, and name it by that path."
            # The script may well change its working folder, or ask whether a file exists.
            is_certain = name in from_own_folder and _SOURCING.match(line)
            yield Finding(_RULE, "error" if is_certain else "warning", cause, remedy)


def _of_its_user(script: Script, text: str, place: str) -> Iterator[Finding]:
    """Packer runs a script as the login user. As root, one that was written for that would set up the wrong home."""
    lines = _lines_of_code(text)
    if "user" in script.model_fields_set or not any(_SUDO.search(line) for _, line in lines):
        return
    for number, line in lines:
        if found := _OF_THE_USER.search(line):
            cause = f"{place}:{number}: {found[0]} will be root's, but a script that calls sudo expects another user."
            yield Finding(_RULE, "warning", cause, "Give the script `user: login`, or `user: root` if that is meant.")
            return


def _of_reboots(text: str, place: str) -> Iterator[Finding]:
    for number, line in _lines_of_code(text):
        if _REBOOT.match(line):
            cause = f"{place}:{number}: a script cannot reboot the builder."
            yield Finding(_RULE, "warning", cause, "Remove the line. For a reboot, use Ansible's `reboot` in a role.")


def _lines_of_code(text: str) -> list[tuple[int, str]]:
    """The lines that are not comments, each with its number."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if not line.lstrip().startswith("#")]
