"""One of the two images of a mix, with all that is known of it."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError

from bakery import aws
from bakery.bake import freeze, spec_record
from bakery.bake.mixes import recipes, recovery
from bakery.bake.mixes.checkout import Checkout
from bakery.bake.mixes.errors import CannotMix
from bakery.bake.spec import BuildSpec, FrozenDependency, FrozenRole, Variables
from bakery.bake.spec_record import StoredSpec
from bakery.checks.sources import RoleSource
from bakery.core.errors import BadInput
from bakery.core.frozen import FrozenTree
from bakery.recipe import base_image, role_order
from bakery.recipe.base_image import BaseImage
from bakery.recipe.model import Recipe
from bakery.registry.images import Image
from bakery.registry.manifest import Manifest
from bakery.registry.record import Record


@dataclass(frozen=True, eq=False)
class Side:
    """An image's manifest and stored BuildSpec, with the BuildSpec and the recipe that are rebuilt from them."""

    manifest: Manifest
    stored: StoredSpec
    spec: BuildSpec  # with all that has been found again
    recipe: Recipe
    base: BaseImage | None  # None if that AMI is gone
    parent: Image | None

    @cached_property
    def todays_variables(self) -> Variables:
        """What this release and this project's catalog work out from the recipe."""
        return freeze.variables_of(self.recipe)

    @cached_property
    def listed_roles(self) -> dict[str, FrozenRole]:
        """The recipe's `before` and `roles`, in their order."""
        return {role.name: role for role in self.spec.roles if role.kind in ("before", "own")}

    @cached_property
    def other_roles(self) -> dict[str, FrozenRole]:
        """bakery's roles and the components."""
        return {role.name: role for role in self.spec.roles if role.kind in ("shipped", "component")}

    @cached_property
    def dependencies(self) -> dict[str, FrozenDependency]:
        """By words such as `role common` and `collection community.general`."""
        return {f"{each.kind} {each.name}": each for each in self.spec.dependencies}

    @cached_property
    def system_checks(self) -> dict[str, RoleSource]:
        """The checks of bakery's roles and of the components, which come first."""
        sources = self.spec.checks.roles
        end = max(index for index, source in enumerate(sources) if source.shipped)
        return {source.name: source for source in sources[: end + 1]}

    @cached_property
    def own_checks(self) -> dict[str, RoleSource]:
        """The checks of the recipe's own roles, which come last. A parent may have run a role of the same name."""
        own: dict[str, RoleSource] = {}
        for source in reversed(self.spec.checks.roles[len(self.system_checks) :]):
            is_own = source.name in self.listed_roles or f"role {source.name}" in self.dependencies
            if source.name in own or not is_own:
                break
            own[source.name] = source
        return dict(reversed(own.items()))

    @cached_property
    def parents_checks(self) -> tuple[RoleSource, ...]:
        """The checks of the roles that its parents ran."""
        sources = self.spec.checks.roles
        return sources[len(self.system_checks) : len(sources) - len(self.own_checks)]


def stored_spec(record: Record, manifest: Manifest) -> StoredSpec:
    """The image's BuildSpec, which must be there."""
    stored = spec_record.load(record, manifest.recipe, manifest.version)
    if stored is None:
        cause = (
            f"{manifest.recipe}:{manifest.version} has no stored BuildSpec, since bakery {manifest.client.bakery} "
            "kept none when it baked that image. So its changes cannot be tried one by one."
        )
        raise CannotMix(cause, "`bakery diff` shows them. Images that are baked from now on have a BuildSpec.")
    return stored


def read(record: Record, manifest: Manifest, stored: StoredSpec, checkout: Checkout) -> Side:
    """Rebuild an image's BuildSpec and recipe, and look for its base."""
    name = f"{manifest.recipe}:{manifest.version}"
    remedy = f"Use the release of bakery that baked it, {manifest.client.bakery}."
    spec = recovery.files_and_variables(stored, manifest, checkout)
    try:
        recipe = recipes.of(manifest, spec, _users_components(record, manifest, spec, checkout))
    except BadInput as error:
        raise CannotMix(f"The recipe of {name} cannot be rebuilt. {error.message}", error.remedy) from error
    except ValidationError:
        raise CannotMix(f"The recipe of {name} has keys that this release of bakery refuses.", remedy) from None
    if {role.name for role in role_order.of_bake(recipe)} != {role.name for role in spec.roles}:
        raise CannotMix(f"This release of bakery would run other roles for the recipe of {name}.", remedy)
    spec = recovery.with_addresses(spec, recipe, manifest, checkout)
    return Side(manifest, stored, spec, recipe, *_base(record.cloud, manifest))


def _users_components(record: Record, manifest: Manifest, spec: BuildSpec, checkout: Checkout) -> dict[str, FrozenTree]:
    """The folder of each component that is a user's. That of a parent's is in the parent's BuildSpec."""
    folders = {role.name: role.files for role in spec.roles if role.kind == "component"}
    shipped = {source.name for source in spec.checks.roles if source.shipped}
    for parent in reversed(manifest.parents):
        wanted = parent.resolved_recipe.components.keys() - shipped - folders.keys()
        stored = spec_record.load(record, parent.recipe, parent.version) if wanted else None
        for role in stored.spec.roles if stored else ():
            if role.kind == "component" and role.name in wanted:
                defining = tuple(file for file in role.files if file.name.startswith(recipes.DEFINING_FILES))
                folders[role.name] = recovery.tree(defining, checkout)
    return folders


def _base(cloud: aws.Cloud, manifest: Manifest) -> tuple[BaseImage | None, Image | None]:
    raw = base_image.by_id(cloud, manifest.base.ami_id)
    if raw is None or raw["State"] != "available":
        return None, None
    return BaseImage.of(raw), Image.of(raw, cloud.region) if manifest.parent else None
