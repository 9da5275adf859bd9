"""The variables through which roles and checks learn what an image holds."""

from bakery.catalog.components import Components
from bakery.catalog.systems import MACHINE
from bakery.core.files import Json
from bakery.recipe.model import Recipe


def of_components(recipe: Recipe, components: Components) -> Json:
    return {
        f"{name}_{key}": value
        for name, component in components.present().items()
        for key, value in component.variables(recipe.owner(name).target).items()
    }


def describing(recipe: Recipe) -> Json:
    """What the image holds, parents' components included."""
    present = [name for name in recipe.components.present() if name not in recipe.left_out]
    variables = of_components(recipe, recipe.components)
    base = recipe.chain[0].spec.base
    return {
        "bakery_recipe": recipe.name,
        "bakery_os": recipe.system.name,
        "bakery_packager": recipe.system.packager,
        "bakery_arch": recipe.target.arch,
        "bakery_machine": MACHINE[recipe.target.arch],
        "bakery_user": recipe.system.ssh_user,
        "bakery_python": "/opt/bakery/python/bin/python3" if recipe.system.packager == "yum" else "/usr/bin/python3",
        "bakery_targets": list(recipe.target.names),
        "bakery_gencode": recipe.target.gencode,
        "bakery_gpu_architectures": recipe.target.gpu_architectures,
        "bakery_own_base": bool(base.ssm or base.name or base.ami),
        "bakery_components": present,
        "bakery_open_driver": "nvidia_driver" in present and variables["nvidia_driver_flavour"] == "open",
        **variables,
    }
