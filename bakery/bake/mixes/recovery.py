"""Making a stored BuildSpec whole again. Nothing is put back unless a digest shows that it is what the bake had.

What is not found stays as the record has it: a file without content or source, or a value with a mask.
"""

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bakery.bake import fingerprint
from bakery.bake.mixes.checkout import Checkout
from bakery.bake.spec import BuildSpec, Download, FrozenDependency, PinnedEnvironment, Variables
from bakery.bake.spec_record import StoredSpec, stored_address
from bakery.core import redact, trees
from bakery.core.errors import BadInput
from bakery.core.files import Json
from bakery.core.frozen import FrozenFile, FrozenTree
from bakery.recipe import secret_values
from bakery.recipe.lock import addresses, pinning
from bakery.recipe.lock.lockfile import EnvironmentPin
from bakery.recipe.model import Recipe
from bakery.registry.manifest import Manifest

_MOST_GUESSES = 64


def is_masked(value: Any) -> bool:
    """Whether nested data has a mask anywhere."""
    return redact.MASK in json.dumps(value)


def is_lacking(file: FrozenFile) -> bool:
    """Whether only the file's digest is known."""
    return file.sha256 is not None and file.content is None and file.source is None


def local_packages(environment: PinnedEnvironment) -> dict[Path, str]:
    """The sha256 of each package of an env that was a file of the machine that baked."""
    return pin_of(environment).local_files()


def pin_of(environment: PinnedEnvironment) -> EnvironmentPin:
    """An env's packages in the form of the lock."""
    return EnvironmentPin.model_construct(request="", conda=environment.conda, pip=environment.pip)


def tree(files: FrozenTree, checkout: Checkout, top_paths: Sequence[Path] = ()) -> FrozenTree:
    """The tree with the files that are found. `top_paths` are where its top may have been."""
    found = []
    for file in files:
        paths = top_paths if file.name == "." else [Path(file.name)]
        found.append(checkout.file(file, paths) if is_lacking(file) else file)
    return tuple(found)


def files_and_variables(stored: StoredSpec, manifest: Manifest, checkout: Checkout) -> BuildSpec:
    """The BuildSpec with all that is found, but for the addresses of its downloads."""
    spec = stored.spec
    sources = manifest.resolved_recipe.plain().get("files", {}).values()
    uploaded = [Path(name) for names in sources for name in names.split(", ")]
    packages = [path for environment in spec.environments.values() for path in local_packages(environment)]
    checks = replace(
        spec.checks,
        shared=tree(spec.checks.shared, checkout),
        roles=tuple(replace(role, files=tree(role.files, checkout)) for role in spec.checks.roles),
    )
    return replace(
        spec,
        playbook={name: tree(files, checkout, [Path(name)]) for name, files in spec.playbook.items()},
        roles=tuple(replace(role, files=tree(role.files, checkout)) for role in spec.roles),
        dependencies=tuple(_dependency(each, checkout) for each in spec.dependencies),
        variables=_variables(stored, checkout),
        scripts=tuple(replace(each, file=tree((each.file,), checkout, [Path(each.name)])[0]) for each in spec.scripts),
        uploads=tuple(replace(upload, files=tree(upload.files, checkout, uploaded)) for upload in spec.uploads),
        downloads={name: _local_download(each, checkout, packages) for name, each in spec.downloads.items()},
        environments={name: _environment(each, checkout) for name, each in spec.environments.items()},
        checks=checks,
    )


def with_addresses(spec: BuildSpec, recipe: Recipe, manifest: Manifest, checkout: Checkout) -> BuildSpec:
    """The BuildSpec with the query and credentials of each download. `recipe` is the one rebuilt from the manifest.

    The builder verifies what it fetches, so an address need only be the same but for what signs it.
    """
    downloads = dict(spec.downloads)
    for name, archive in recipe.archives().items():
        download = downloads.get(name)
        if download is None or download.file or stored_address(archive.url) != download.url:
            continue
        url = archive.url
        if is_masked(url):
            locked = manifest.lock.archives.get(name)
            query = locked.plain().get("query", "") if locked else pinning.digest_of_query(url)
            todays = [each.url for each in checkout.archives() if stored_address(each.url) == download.url]
            url = next((each for each in todays if pinning.digest_of_query(each) == query), url)
        downloads[name] = replace(download, url=url)
    return replace(spec, downloads=downloads)


def _dependency(dependency: FrozenDependency, checkout: Checkout) -> FrozenDependency:
    if dependency.kind != "collection":
        return replace(dependency, files=tree(dependency.files, checkout))
    found = checkout.collection(dependency.name, dependency.files[0].sha256)
    return replace(dependency, files=found or dependency.files)


def _local_download(download: Download, checkout: Checkout, packages: Sequence[Path]) -> Download:
    if download.file is None:
        return download
    name = download.url.removeprefix("file:")
    paths = [*(path for path in packages if path.name == name), Path(name)]
    return replace(download, file=checkout.file(download.file, paths))


def _environment(environment: PinnedEnvironment, checkout: Checkout) -> PinnedEnvironment:
    """The env with the credentials that today's requirements give the same addresses. Its packages have hashes."""
    pip = []
    for pin in environment.pip:
        whole = pin
        if is_masked(pin):
            with suppress(BadInput):
                whole = addresses.for_builder(pin, checkout.pip_lines())
        pip.append(whole)
    options = []
    for line in environment.pip_options:
        # The record keeps no query, and no sign that there was one.
        todays = checkout.pip_lines() if "://" in line else []
        options.append(next((each for each in todays if stored_address(each) == line), line))
    return replace(environment, pip=tuple(pip), pip_options=tuple(options))


def _variables(stored: StoredSpec, checkout: Checkout) -> Variables:
    variables = stored.spec.variables
    for part, masked in _by_part(variables).items():
        names = [name for name, value in masked.items() if is_masked(value)]
        if not names:
            continue
        guesses = itertools.product(*(_guesses(part, name, checkout) for name in names))
        for values in itertools.islice(guesses, _MOST_GUESSES):
            found = dict(zip(names, values, strict=True))
            tried = _with_part(variables, part, masked | found)
            if _digest(replace(stored.spec, variables=tried), part) == stored.inputs.get(part):
                redact.remember(*(value for value in found.values() if isinstance(value, str)))
                variables = tried
                break
    return variables


def _guesses(part: str, name: str, checkout: Checkout) -> list[Any]:
    """Today's value, and that of an environment variable of the same name, from which --set may have taken it."""
    guesses: list[Any] = list(secret_values.available([name, name.upper()]).values())
    todays = _by_part(checkout.spec.variables).get(part, {}) if checkout.spec else {}
    if name in todays:
        guesses.insert(0, todays[name])
    return guesses


def _by_part(variables: Variables) -> dict[str, Json]:
    """The variables that may be masked, under the name of their digest in the manifest's `inputs`."""
    of_components = {f"component {name}": given for name, given in variables.components.items()}
    return {"vars": variables.own, "env": variables.derived.get("bakery_env", {}), **of_components}


def _with_part(variables: Variables, part: str, values: Json) -> Variables:
    if part == "vars":
        return replace(variables, own=values)
    if part == "env":
        return replace(variables, derived=variables.derived | {"bakery_env": values})
    return replace(variables, components=variables.components | {part.removeprefix("component "): values})


def _digest(spec: BuildSpec, part: str) -> str:
    return trees.digest_of_data(fingerprint.of_variables(spec)[part])
