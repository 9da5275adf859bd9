"""An image's BuildSpec in its record, as `spec.json`: without secrets, and with big and binary files by digest."""

import stat
from dataclasses import replace

from pydantic import Field

from bakery.bake import fingerprint
from bakery.bake.spec import BuildSpec, Download, FrozenDependency, PinnedEnvironment, Variables
from bakery.checks.sources import CheckSources
from bakery.core import frozen, redact, secret_hints
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.registry.document import Document
from bakery.registry.record import Record, folder


class StoredSpec(Document):
    """A BuildSpec as the record keeps it.

    A file has its `content` if it is small text without a sign of a secret, and otherwise only its `sha256`.
    A spec in which anything was masked no longer has the same hash, so that is kept too.
    """

    fingerprint: str = Field(description="The image's fingerprint.")
    inputs: dict[str, str] = Field(description="The digests of its parts, as in the manifest.")
    spec: BuildSpec = Field(description="The BuildSpec, without secrets and without this machine's paths.")
    not_text: dict[str, str] = Field(
        {}, description="By `sha256`, the files that are `large` or `binary`. Any other without `content` is withheld."
    )


def _key(recipe: str, version: str) -> str:
    return f"{folder(recipe, version)}/spec.json"


def store(record: Record, recipe: str, version: str, spec: BuildSpec) -> None:
    """Write an image's BuildSpec to its record."""
    inputs = fingerprint.inputs(spec)
    kept = _without_secrets(spec)
    stored = StoredSpec(
        fingerprint=fingerprint.of_inputs(inputs), inputs=inputs, spec=kept, not_text=_not_text(spec, kept)
    )
    record.write(_key(recipe, version), stored.model_dump(mode="json", exclude_defaults=True))


def load(record: Record, recipe: str, version: str) -> StoredSpec | None:
    """An image's BuildSpec, or None if the release that baked it kept none."""
    return record.load(_key(recipe, version), StoredSpec)


def _not_text(spec: BuildSpec, kept: BuildSpec) -> dict[str, str]:
    listed = {file.sha256 for file in kept.files()}
    kinds = {}
    for file in spec.files():
        if file.sha256 and file.sha256 in listed and _text(file) is None:
            kinds[file.sha256] = "large" if file.content is None else "binary"
    return kinds


def _without_secrets(spec: BuildSpec) -> BuildSpec:
    variables = spec.variables
    derived = dict(variables.derived)
    if "bakery_env" in derived:
        derived["bakery_env"] = redact.data(derived["bakery_env"])
    return replace(
        spec,
        template=_shipped_file(spec.template),
        playbook={name: _shipped(tree) for name, tree in spec.playbook.items()},
        roles=tuple(
            replace(role, files=_shipped(role.files) if role.kind == "shipped" else _users(role.files))
            for role in spec.roles
        ),
        dependencies=tuple(map(_dependency, spec.dependencies)),
        variables=Variables(redact.data(variables.own), redact.entries(variables.components), derived),
        scripts=tuple(replace(script, file=_users_file(script.file, "")) for script in spec.scripts),
        uploads=tuple(replace(upload, files=_users(upload.files, upload.destination)) for upload in spec.uploads),
        downloads={name: _download(download) for name, download in spec.downloads.items()},
        environments={name: _environment(environment) for name, environment in spec.environments.items()},
        checks=_checks(spec.checks),
    )


def _dependency(dependency: FrozenDependency) -> FrozenDependency:
    if dependency.kind != "collection":
        return replace(dependency, files=_users(dependency.files))
    # A collection may have thousands of files, so one digest stands for them all.
    whole = replace(dependency.files[0], sha256=frozen.digest(dependency.files))
    return replace(dependency, files=(whole,))


def stored_address(text: str) -> str:
    """An address, or a pip option that has one, without its credentials and query."""
    return redact.text(text.partition("?")[0])


def _download(download: Download) -> Download:
    url = stored_address(download.url)
    return replace(download, url=url, file=_by_digest(download.file) if download.file else None)


def _environment(environment: PinnedEnvironment) -> PinnedEnvironment:
    pip = tuple(map(redact.text, environment.pip))
    options = tuple(map(stored_address, environment.pip_options))
    return replace(environment, pip=pip, pip_options=options)


def _checks(checks: CheckSources) -> CheckSources:
    roles = tuple(
        replace(
            role,
            files=_shipped(role.files) if role.shipped else _users(role.files),
            recipe_vars=redact.data(role.recipe_vars),
        )
        for role in checks.roles
    )
    return CheckSources(redact.data(checks.variables), _shipped(checks.shared), roles)


def _by_digest(file: FrozenFile) -> FrozenFile:
    return replace(file, content=None, source=None)


def _text(file: FrozenFile) -> str | None:
    """The content, if it is at hand and is text. A secret could not be found in anything else."""
    if file.content is None or b"\0" in file.content:
        return None
    try:
        return file.content.decode()
    except UnicodeDecodeError:
        return None


def _shipped(tree: FrozenTree) -> FrozenTree:
    return tuple(map(_shipped_file, tree))


def _shipped_file(file: FrozenFile) -> FrozenFile:
    return _by_digest(file) if _text(file) is None else replace(file, source=None)


def _users(tree: FrozenTree, destination: str = "") -> FrozenTree:
    return tuple(_users_file(file, destination) for file in tree)


def _users_file(file: FrozenFile, destination: str) -> FrozenFile:
    text = _text(file)
    is_private = not file.mode & stat.S_IROTH
    if text is None or is_private or _has_secret_name(file, destination) or secret_hints.may_hold_secret(text):
        return _by_digest(file)
    return replace(file, source=None)


def _has_secret_name(file: FrozenFile, destination: str) -> bool:
    """Whether its name here or on the image says that it is a secret."""
    paths = [destination if file.name == "." else f"{destination}/{file.name}"]
    if file.source:
        paths.append(file.source.name)
    return any(map(redact.is_secret_file, paths))
