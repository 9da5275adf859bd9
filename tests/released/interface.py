"""Prints the interface of whichever bakery this Python has, as JSON.

`offers` lists what a user may rely on, and may only grow. `demands` lists what a user must pass, and may only shrink.
This runs on the released commit and on today's code alike, so it knows only the entry point and `bakery.__all__`.
"""

import inspect
import io
import json
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib import metadata
from pathlib import Path
from unittest import mock

import typer

import bakery

# These take or give objects that `bakery` does not export, and that no page describes.
INTERNAL_MEMBERS = {"Cluster.cloud", "Cluster.find", "Cluster.of_hosts", "Cluster.up"}
# It is unlike every real key, so that the error lists them all and suggests none.
UNKNOWN_KEY = "qqqqqqqq"

[ENTRY_POINT] = metadata.entry_points(group="console_scripts", name="bakery")


def output_of(*arguments):
    """All that a command prints, on either stream."""
    output = io.StringIO()
    argv = ["bakery", *arguments]
    with mock.patch("sys.argv", argv), redirect_stdout(output), redirect_stderr(output), suppress(SystemExit):
        ENTRY_POINT.load()()
    return output.getvalue()


def root_command():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as start, suppress(SystemExit):
        ENTRY_POINT.load()()
    return typer.main.get_command(start.call_args.args[0])


def commands(command, name):
    """The command and all below it, by their full names."""
    found = {name: command}
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found


def arguments_of(command):
    """A user gives them by position, so their names may change."""
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    return {f"argument {position}": argument for position, argument in enumerate(arguments, 1)}


def options_of(command):
    return [parameter for parameter in command.params if parameter.param_type_name == "option"]


def command_offers(command):
    for name, argument in arguments_of(command).items():
        yield name
        if argument.nargs == -1:
            yield f"{name} repeats"
    for option in options_of(command):
        yield from option_offers(option)


def option_offers(option):
    for flag in (*option.opts, *option.secondary_opts):
        yield flag if option.is_flag else f"{flag} VALUE"
        if option.multiple:
            yield f"{flag} repeats"
        if option.envvar:
            yield f"{flag} from ${option.envvar}"
        for choice in option.type_descriptor.choices or ():
            yield f"{flag} {choice}"


def command_demands(command):
    arguments = [name for name, argument in arguments_of(command).items() if argument.required]
    return arguments + [option.opts[0] for option in options_of(command) if option.required]


def schema_keys(node, definitions, path=""):
    """Each key of a JSON Schema as a dotted path, and each of its choices as `path=choice`."""
    if "$ref" in node:
        yield from schema_keys(definitions[node["$ref"].rpartition("/")[2]], definitions, path)
    for alternative in (*node.get("anyOf", ()), *node.get("oneOf", ()), *node.get("allOf", ())):
        yield from schema_keys(alternative, definitions, path)
    for choice in node.get("enum", ()):
        yield f"{path}={choice}"
    if "items" in node:
        yield from schema_keys(node["items"], definitions, path)

    children = dict(node.get("properties", {}))
    for named in (node.get("additionalProperties"), *node.get("patternProperties", {}).values()):
        if isinstance(named, dict):
            children["NAME"] = named
    for key, child in children.items():
        child_path = f"{path}.{key}".lstrip(".")
        yield child_path
        yield from schema_keys(child, definitions, child_path)


def choices_in(message):
    return re.search(r"Choose from: (.+)\.", message)[1].split(", ")


def settings():
    try:
        bakery.resolve("image", **{UNKNOWN_KEY: 1})
    except bakery.BadInput as error:
        return choices_in(str(error))
    raise AssertionError("An unknown setting was accepted.")


def experiment_keys():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job.yaml")
        file.write_text(f"{UNKNOWN_KEY}: 1")
        yield from choices_in(output_of("run", str(file), "--dry-run"))
        for section in ("hosts", "code", "container"):
            file.write_text(f"command: hostname\n{section}: {{{UNKNOWN_KEY}: 1}}")
            for key in choices_in(output_of("run", str(file), "--dry-run")):
                yield f"{section}.{key}"


def python_members():
    """The exported names, and the public members of `Cluster`."""
    members = {name: getattr(bakery, name) for name in bakery.__all__}
    for name, member in inspect.getmembers(bakery.Cluster):
        if name in ("__enter__", "__exit__") or not name.startswith("_"):
            members[f"Cluster.{name}"] = member
    return {name: member for name, member in members.items() if name not in INTERNAL_MEMBERS}


def parameters_of(member):
    """Errors are made by users too, but a cluster only comes from `launch` and `get`."""
    is_error = inspect.isclass(member) and issubclass(member, Exception)
    if is_error or inspect.isroutine(member):
        return [parameter for name, parameter in inspect.signature(member).parameters.items() if name != "self"]
    return []


def python_offers(member):
    if inspect.isclass(member) and issubclass(member, bakery.BakeryError):
        yield f"a BakeryError with exit_code {member.exit_code}"
    for position, parameter in enumerate(parameters_of(member), 1):
        if parameter.kind == parameter.VAR_POSITIONAL:
            yield "more positional arguments"
        elif parameter.kind == parameter.VAR_KEYWORD:
            yield "more keyword arguments"
        elif parameter.default is parameter.empty:
            yield f"keyword {parameter.name}"
        else:
            yield f"keyword {parameter.name}={parameter.default!r}"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"argument {position} is {parameter.name}"


def python_demands(member):
    return [
        parameter.name
        for parameter in parameters_of(member)
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def describe():
    offers = {}
    demands = {}
    for name, command in commands(root_command(), "bakery").items():
        offers[name] = command_offers(command)
        demands[name] = command_demands(command)
    for name, member in python_members().items():
        offers[f"bakery.{name}"] = python_offers(member)
        demands[f"bakery.{name}"] = python_demands(member)

    schema = json.loads(output_of("schema"))
    offers["recipe keys and rule names"] = schema_keys(schema, schema["$defs"])
    offers["settings"] = settings()
    offers["experiment keys"] = experiment_keys()
    return {"offers": {name: sorted(set(facts)) for name, facts in offers.items()}, "demands": demands}


if __name__ == "__main__":
    print(json.dumps(describe()))
