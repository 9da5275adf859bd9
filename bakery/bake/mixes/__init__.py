"""The baking half of `bisect`: what differs between two images, and images that have only some of those changes.

For each `side`, `recovery` makes the stored BuildSpec whole again from the `checkout`, and `recipes` rebuilds its
recipe from the manifest. `parts` cuts a side into what can change by itself, and `changes` compares the two. `blend`
puts a `selection` of parts together, and `mixer` checks and bakes the result.
"""

from bakery.bake.mixes.changes import Change
from bakery.bake.mixes.errors import CannotMix, MixFailed
from bakery.bake.mixes.mixer import Estimate, Mixer, Obstacle, Trial, between
from bakery.registry.trial_images import LIFETIME, remove
from bakery.registry.trial_images import listed as trial_images

__all__ = [
    "LIFETIME",
    "CannotMix",
    "Change",
    "Estimate",
    "MixFailed",
    "Mixer",
    "Obstacle",
    "Trial",
    "between",
    "remove",
    "trial_images",
]
