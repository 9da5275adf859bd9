"""The Python interface. Keyword arguments that are not named here are settings, such as `region` or `local`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bakery import aws
from bakery.core import interrupts, settings
from bakery.core.errors import BadInput
from bakery.registry import resolve as resolving
from bakery.registry.images import Image

if TYPE_CHECKING:
    from bakery.bake.build import BuildResult


def connect(chosen: settings.Settings) -> aws.Cloud:
    """Starts the local cloud if the settings ask for it."""
    if not chosen.local:
        return aws.connect(chosen)
    from bakery.local import control

    endpoint = control.up(chosen)
    control.keep_up(chosen)
    return aws.connect(chosen, endpoint)


def resolve(image: str, *, owner: str | None = None, **options: Any) -> Image:
    """The image that `RECIPE`, `RECIPE:CHANNEL`, `RECIPE:VERSION`, an AMI name or an AMI id names."""
    with aws.explained():
        return resolving.resolve(connect(settings.load(**options)), image, owner)


def build(
    *recipes: str,
    set: Sequence[str] = (),
    force: bool = False,
    keep_builder: bool = False,
    refresh_base: bool = False,
    channel: str | None = None,
    jobs: int = 1,
    kernel: bool = False,
    **options: Any,
) -> "list[BuildResult]":
    """Bake or reuse each recipe and its parents. Gives their images, parents first.

    With `kernel`, a bake on the local cloud builds the kernel modules too, and boots the image on its own kernel.
    """
    from bakery.bake import build as building
    from bakery.bake import plan
    from bakery.recipe import check
    from bakery.recipe.load import load_all
    from bakery.registry import channels

    if channel and channels.check_name(channel) == channels.STABLE:
        raise BadInput("A build cannot move `stable`, which needs a passed gate.", "Name another channel.")
    chosen, loaded = settings.load(**options), load_all(recipes, set)
    if kernel:
        loaded = plan.with_own_kernels(loaded, chosen)
    check.require(loaded)
    with aws.explained(), interrupts.interruptible():
        if chosen.local:
            from bakery.local import host

            host.require(host.endpoint_problems() or host.instance_problems())
            if kernel:
                host.require(host.kernel_problems())
        how = building.Options(force, keep_builder, refresh_base, bool(set), channel, jobs)
        return building.build(connect(chosen), loaded, how)
