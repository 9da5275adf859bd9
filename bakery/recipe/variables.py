"""The variables through which roles and checks learn what an image holds."""

from bakery.catalog.components import Components
from bakery.catalog.systems import MACHINE
from bakery.core.files import Json
from bakery.recipe.model import Recipe


def of_components(recipe: Recipe, components: Components) -> Json:
    """Each component's variables, for the targets of the recipe that installs it."""
    variables = {}
    for name, component in components.present().items():
        for key, value in component.variables(recipe.owner(name).target).items():
            variables[component.definition.prefix + key] = value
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
    return {
        "bakery_recipe": recipe.name,
        "bakery_os": recipe.system.name,
        "bakery_packager": recipe.system.packager,
        "bakery_arch": recipe.target.arch,
        "bakery_machine": MACHINE[recipe.target.arch],
        "bakery_user": recipe.system.ssh_user,
        "bakery_python": "/opt/bakery/python/bin/python3" if recipe.system.old_python else "/usr/bin/python3",
        "bakery_targets": list(recipe.target.names),
        "bakery_gencode": recipe.target.gencode,
        "bakery_gpu_architectures": recipe.target.gpu_architectures,
        "bakery_own_base": recipe.on_own_base,
        "bakery_components": present,
        "bakery_open_driver": "nvidia_driver" in present and variables.get("nvidia_driver_flavour") == "open",
        **variables,
    }
