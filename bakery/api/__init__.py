"""The Python interface. Keyword arguments that are not named here are settings, such as `region` or `local`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bakery import aws
from bakery.core import interrupts, settings
from bakery.registry import resolve as resolving
from bakery.registry.images import Image

if TYPE_CHECKING:
    from bakery.bake.pipeline import BuildResult


def connect(chosen: settings.Settings) -> aws.Cloud:
    """The cloud that the settings name. If that is the local one, it is started."""
    if not chosen.local:
        return aws.connect(chosen)
    from bakery.local import control

    endpoint = control.up(chosen)
    control.keep_up(chosen)
    return aws.connect(chosen, endpoint)


def locate(image: str | Image, options: dict[str, Any]) -> tuple[str, settings.Settings]:
    """The name of an image that is given as text or as a function's result, and the settings that lead to it."""
    if isinstance(image, Image):
        return image.ami_id, settings.load(**{"region": image.region, **options})
    return image, settings.load(**options)


def overrides(given: str | Sequence[str]) -> Sequence[str]:
    """The values of `set` as a list. One alone would otherwise be taken letter by letter."""
    return [given] if isinstance(given, str) else given


def resolve(image: str, *, owner: str | None = None, **options: Any) -> Image:
    """The image that `RECIPE`, `RECIPE:CHANNEL`, `RECIPE:VERSION`, an AMI name or an AMI id names."""
    with aws.explained():
        return resolving.resolve(connect(settings.load(**options)), image, owner)


def build(
    *recipes: str,
    set: str | Sequence[str] = (),
    force: bool = False,
    keep_builder: bool = False,
    refresh_base: bool = False,
    channel: str | None = None,
    jobs: int = 1,
    kernel: bool = False,
    resume: bool = False,
    **options: Any,
) -> "list[BuildResult]":
    """Bake or reuse each recipe and its parents. Gives their images, parents first.

    With `kernel`, a bake on the local cloud builds the kernel modules too, and boots the image on its own kernel.
    With `resume`, a bake goes on, on the builder that `keep_builder` kept, from the first step that failed or changed.
    """
    from bakery.bake import pipeline
    from bakery.recipe.load import load_all
    from bakery.registry import channels, ledger
    from bakery.registry.record import Record

    if channel:
        channels.require_ungated(channel)
    chosen = settings.load(**options)
    loaded = load_all(recipes, overrides(set))
    if kernel:
        loaded = pipeline.with_own_kernels(loaded, chosen)
    flags = pipeline.Options(
        force=force,
        keep_builder=keep_builder,
        resume=resume,
        refresh_base=refresh_base,
        overridden=bool(set),
        channel=channel,
        jobs=jobs,
    )
    with aws.explained(), interrupts.interruptible():
        if channel and channels.is_look_alike(channel):  # before a bake is paid for
            record = Record(connect(chosen))
            for recipe in loaded:
                channels.refuse_new_look_alike(ledger.read(record, recipe.name), channel)
        return pipeline.build(lambda: _connect_to_bake(chosen, kernel), loaded, flags)


def _connect_to_bake(chosen: settings.Settings, kernel: bool) -> aws.Cloud:
    """As `connect`, but refuses a local cloud that could not run instances on this machine."""
    if chosen.local:
        from bakery.local import host

        host.require(host.endpoint_problems())
        host.require(host.instance_problems())
        if kernel:
            host.require(host.kernel_problems())
    return connect(chosen)
