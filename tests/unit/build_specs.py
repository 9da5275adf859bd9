"""BuildSpecs and steps for recipes in the working directory, made without a cloud."""

from bakery.bake import plan
from bakery.core import frozen
from bakery.recipe.base_image import BaseImage
from bakery.recipe.load import load
from bakery.recipe.lock.lockfile import Pins


def step_of(name="r", sets=(), pins=None, base="ami-1", key=None):
    pinned = plan.PinnedRecipe(load(name, sets), pins or Pins(), BaseImage(base, "base", "self", "/dev/xvda", 8))
    return plan.draft(pinned, key, frozen.Reader())


def fingerprint_of(*arguments, **options):
    return step_of(*arguments, **options).fingerprint
