"""A role's meta/argument_specs.yml, as the fields of a model that validates a recipe's options."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from bakery.catalog import formats
from bakery.catalog.formats import Text
from bakery.core.errors import BadInput, suggest
from bakery.core.validation import KeyPath, Model, validate
from bakery.core.yamlfile import YamlDocument

REMEDY = "Correct the component; `bakery docs components` has its keys."

_COERCION = ConfigDict(coerce_numbers_to_str=True)


def _refuse_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number.")
    return value


def _refuse_curly_quotes(value: Any) -> Any:
    if re.search("[\u2018\u2019\u201c\u201d]", str(value)):
        raise ValueError("this has curly quotes, which YAML takes for text. Use straight ones.")
    return value


_SCALARS: dict[str, Any] = {
    "str": Text,
    "path": Text,
    "int": Annotated[int, BeforeValidator(_refuse_truth_value)],
    "float": Annotated[float, BeforeValidator(_refuse_truth_value)],
    "bool": bool,
}
# Ansible itself validates the last five, during the bake.
_TYPES = (*_SCALARS, "list", "dict", "raw", "json", "jsonarg", "bytes", "bits")


def _require_type(name: str) -> str:
    if name not in _TYPES:
        raise ValueError(f"'{name}' is not one of Ansible's types. {suggest(name, _TYPES)}")
    return name


_TypeName = Annotated[str, AfterValidator(_require_type)]


class Option(Model):
    """One option in Ansible's format."""

    type: _TypeName = "str"
    description: Any = None  # a line, or a list of lines
    required: bool = False
    default: Any = None
    choices: tuple[Any, ...] | None = None
    elements: _TypeName | None = None
    options: dict[str, "Option"] | None = None
    no_log: bool = False
    # These are left to Ansible.
    aliases: Any = None
    apply_defaults: Any = None
    context: Any = None
    mutually_exclusive: Any = None
    required_by: Any = None
    required_if: Any = None
    required_one_of: Any = None
    required_together: Any = None
    version_added: Any = None

    @property
    def is_scalar(self) -> bool:
        return self.type in _SCALARS


class _EntryPoint(Model):
    options: dict[str, Option | None] | None = None
    # These are for ansible-doc.
    attributes: Any = None
    author: Any = None
    description: Any = None
    examples: Any = None
    notes: Any = None
    requirements: Any = None
    seealso: Any = None
    short_description: Any = None
    todo: Any = None
    version_added: Any = None


class _ArgumentSpecs(Model):
    argument_specs: dict[str, _EntryPoint | None] | None = None


OPTIONS_PATH = ("argument_specs", "main", "options")


def declared(specs: YamlDocument) -> dict[str, Option]:
    """The options of the role's `main` entry point, by their variables' names."""
    entry_points = validate(_ArgumentSpecs, specs.data or {}, specs.where, REMEDY).argument_specs
    if not entry_points:
        return {}
    if "main" not in entry_points:
        cause = "argument_specs has no `main`, which is the entry point that bakery runs."
        raise BadInput(f"{specs.where(('argument_specs',))}: {cause}", REMEDY)
    main = entry_points["main"] or _EntryPoint()
    return {variable: option or Option() for variable, option in (main.options or {}).items()}


@dataclass(frozen=True)
class FieldMaker:
    """Turns a role's options into the arguments of pydantic's `create_model`."""

    specs: YamlDocument
    defaults: YamlDocument  # the role's defaults/main.yml
    prefix: str
    text_formats: Mapping[str, str]

    def fields(self, options: Mapping[str, Option], own_fields: Collection[str]) -> dict[str, Any]:
        """`options` are by their keys in a recipe. `own_fields` are those that the class reads as attributes."""
        fields = {}
        for key, option in options.items():
            variable = self.prefix + key
            path = (*OPTIONS_PATH, variable)
            annotation = self._annotation(option, path, self.text_formats.get(key))
            if key == "version":
                annotation = Annotated[annotation, AfterValidator(_refuse_curly_quotes)]
            if variable in (self.defaults.data or {}):
                # It is this default that Ansible applies, whatever the argument specs say.
                default = _usable_default(option, annotation, self.defaults, (variable,))
                required = False
            else:
                default = _usable_default(option, annotation, self.specs, (*path, "default"))
                required = option.required and default is None
            name = key if key in own_fields else _field_name(key)
            fields[name] = _field(key, option, annotation, default, required)
        return fields

    def _annotation(self, option: Option, path: KeyPath, text_format: str | None = None) -> Any:
        """The Python type of the option's values."""
        if option.type != "list":
            return self._of_one_value(option.type, option, path, text_format)
        element = self._of_one_value(option.elements or "raw", option, path, text_format)
        return tuple[element, ...]  # type: ignore[valid-type]

    def _of_one_value(self, type_name: str, option: Option, path: KeyPath, text_format: str | None) -> Any:
        if type_name == "dict" and option.options:
            return self._nested_model(option.options, (*path, "options"))
        if type_name == "dict":
            return dict[str, Any]
        if option.choices:
            return _one_of(_SCALARS.get(type_name, Any), self.specs, (*path, "choices"))
        if text_format:
            return formats.BY_NAME[text_format]
        return _SCALARS.get(type_name, Any)

    def _nested_model(self, options: Mapping[str, Option], path: KeyPath) -> type[Model]:
        fields: dict[str, Any] = {}
        for key, option in options.items():
            annotation = self._annotation(option, (*path, key))
            default = _usable_default(option, annotation, self.specs, (*path, key, "default"))
            fields[_field_name(key)] = _field(key, option, annotation, default, option.required and default is None)
        return create_model(class_name(str(path[-2])), __base__=Model, **fields)


def class_name(name: str) -> str:
    """aws_ofi_nccl becomes AwsOfiNccl."""
    return "".join(word.capitalize() for word in re.split(r"[_-]", name))


def _field_name(key: str) -> str:
    """An option may be called `copy`, `json` or `options`, which a model has as attributes already."""
    return f"option_{key}"


def _field(key: str, option: Option, annotation: Any, default: Any, required: bool) -> tuple[Any, Any]:
    lines = option.description if isinstance(option.description, list) else [option.description]
    description = " ".join(str(line) for line in lines if line is not None)
    if required:
        return annotation, Field(alias=key, description=description)
    if default is None and annotation is not Any:
        annotation = annotation | None
    return annotation, Field(default, alias=key, description=description)


def _one_of(scalar: Any, specs: YamlDocument, path: KeyPath) -> Any:
    """The type of a value that must be among the choices at `path`. For text, 1.0 and "1.0" are the same choice."""
    choices = _validated(tuple[scalar, ...], specs, path)
    if any(isinstance(choice, list | dict) for choice in choices):
        return scalar
    as_scalar = TypeAdapter(scalar, config=_COERCION).validate_python
    return Annotated[Literal[choices], BeforeValidator(as_scalar)]


def _usable_default(option: Option, annotation: Any, document: YamlDocument, path: KeyPath) -> Any:
    """The default at `path`, or None if there is none that bakery can pass on as the role would read it.

    A template has to be left to Ansible. So has untyped data, in which Ansible would read `no` as false.
    """
    written = _value_at(document, path)
    if written is None or re.search(r"\{\{|\{%|\$ANSIBLE_VAULT", json.dumps(written)):
        return None
    default = _validated(annotation, document, path)
    is_typed = option.is_scalar or option.elements in _SCALARS or not written
    if is_typed or path[-1] == "default":
        return default
    return None


def _value_at(document: YamlDocument, path: KeyPath) -> Any:
    value = document.data
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _validated(annotation: Any, document: YamlDocument, path: KeyPath) -> Any:
    try:
        # Inside a list, since pydantic takes no configuration for a bare model.
        return TypeAdapter(list[annotation], config=_COERCION).validate_python([_value_at(document, path)])[0]
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        key = ".".join(map(str, path[-2:]))
        raise BadInput(f"{document.where(path)}: {key}: this does not suit the option: {cause}.", REMEDY) from None


def by_key(
    options: Mapping[str, Option], specs: YamlDocument, prefix: str, given: tuple[str, ...]
) -> dict[str, Option]:
    """The role's own options, by their keys in a recipe. Variables that start as one of `given` come from elsewhere."""
    keyed = {}
    for variable, option in options.items():
        if re.fullmatch(rf"{prefix}\w+", variable, re.ASCII):
            keyed[variable.removeprefix(prefix)] = option
        elif not variable.startswith(given):
            wanted = prefix + re.sub(rf"(?i)^{prefix}", "", re.sub(r"\W", "_", variable))
            cause = f"the option '{variable}' must be the prefix {prefix} and a key of letters, digits and _."
            raise BadInput(f"{specs.where((*OPTIONS_PATH, variable))}: {cause}", f"Rename it to {wanted}.")
    return keyed
