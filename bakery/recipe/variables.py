"""The variables through which roles and checks learn what an image holds."""

import re

from bakery.catalog.components import Components
from bakery.catalog.systems import MACHINE
from bakery.core.files import Json
from bakery.recipe import container_env
from bakery.recipe.model import Recipe


def of_components(recipe: Recipe, components: Components) -> Json:
    """Each component's variables, for the targets of the recipe that installs it."""
    variables = {}
    unused = _unused_in_the_container(recipe)
    for name, component in components.present().items():
        if name in unused:
            continue
        for key, value in component.variables(recipe.owner(name).target).items():
            variables[component.definition.prefix + key] = value
    return variables


def _unused_in_the_container(recipe: Recipe) -> set[str]:
    """The host's components whose variables no role gets, so that a new driver does not bake the container again.

    A user's component that requires one of them may read its options, as to install a library of the same version.
    """
    of_the_host = recipe.left_to_the_host
    unused = set(of_the_host)
    for name, component in recipe.components.present().items():
        if name not in of_the_host and not component.definition.shipped:
            unused -= set(component.definition.meta.requires)
    return unused


def _of_a_container(recipe: Recipe) -> Json:
    return {
        "bakery_container_env": {
            "for_the_runtime": container_env.for_the_runtime(recipe),
            "of_the_profiles": container_env.of_the_profiles(recipe),
        },
        # The role `kernel`, which gives an AMI's roles these two, does not run.
        "kernel_release": "",
        "kernel_compiler": "",
    }


def _of_the_upgrade(recipe: Recipe) -> Json:
    variables: Json = {"bakery_upgrade": recipe.written.upgrade}
    devtools = recipe.components.present().get("devtools")
    # Only the builder can tell whether gcc-13 is a name, or a name and a version.
    if devtools and (pins := [each for each in devtools.option("packages") or () if re.search(r"=|-\d", each)]):
        variables["bakery_upgrade_pins"] = pins
    return variables


def describing(recipe: Recipe) -> Json:
    """The variables that describe the image, its parents' components included."""
    left_out = recipe.left_out
    present = [name for name in recipe.components.present() if name not in left_out]
    variables = of_components(recipe, recipe.components)
    if recipe.written.secrets:
        variables["bakery_secret_names"] = sorted(set(recipe.written.secrets))
    if recipe.env:
        variables["bakery_env"] = recipe.env
    if recipe.written.upgrade != "none":
        variables |= _of_the_upgrade(recipe)
    if recipe.in_container:
        variables |= _of_a_container(recipe)
    return {
        "bakery_recipe": recipe.name,
        "bakery_os": recipe.system.name,
        "bakery_packager": recipe.system.packager,
        "bakery_arch": recipe.target.arch,
        "bakery_machine": MACHINE[recipe.target.arch],
        "bakery_user": "root" if recipe.in_container else recipe.system.ssh_user,
        "bakery_container": recipe.in_container,
        "bakery_python": "/opt/bakery/python/bin/python3" if recipe.system.old_python else "/usr/bin/python3",
        "bakery_targets": list(recipe.target.names),
        "bakery_gencode": recipe.target.gencode,
        "bakery_gpu_architectures": recipe.target.gpu_architectures,
        "bakery_own_base": recipe.on_own_base,
        "bakery_components": present,
        "bakery_open_driver": "nvidia_driver" in present and variables.get("nvidia_driver_flavour") == "open",
        **variables,
    }
