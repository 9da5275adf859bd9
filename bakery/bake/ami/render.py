"""`bakery render`: a folder that Packer can build without bakery."""

import shutil
from pathlib import Path

from bakery import aws
from bakery.aws import network, tags
from bakery.bake import fingerprint, manifest, plan
from bakery.bake.ami import packer, template, workspace
from bakery.core import progress, times
from bakery.core.errors import BadInput
from bakery.core.settings import Settings
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe

_NO_PARENT_YET = "ami-00000000000000000"


def render(settings: Settings, cloud: aws.Cloud | None, recipe: Recipe, out: Path) -> Path:
    """Without a cloud, the recipe must have `base.ami`."""
    _clear(out)
    pinner = Pinner(settings, cloud, lenient=True, downloads=False)
    recipe = recipe.for_cloud(bool(cloud and cloud.is_local))
    assumed = BaseImage(recipe.spec.base.ami or _NO_PARENT_YET, "", "", recipe.system.root_device, 0)
    if cloud:
        step = plan.plan(cloud, [recipe], pinner)[-1]
    else:
        pins, _ = pinner.pin(recipe)
        inputs = fingerprint.inputs(recipe, pins, assumed.ami_id, settings.kms_key)
        step = plan.Step(recipe, pins, assumed, None, inputs, None, "rendered")
    if step.base is None:
        progress.warn(f"The parent of {recipe.name} has no image yet, so `source_ami` is a placeholder.")

    base, local = step.base or assumed, recipe.rehearsal
    route = network.route(cloud) if cloud else settings.ssh
    tool = packer.find(settings, local)
    # Never `ready`, and outside bakery's versions: only a boot test makes an image one of ours.
    name = f"{recipe.name}-by-hand-{times.now():%Y%m%d%H%M%S}"
    launch = template.Launch(
        region=cloud.region if cloud else settings.region or aws.region_from_environment() or "us-east-1",
        source_ami=base.ami_id,
        root_device=base.root_device,
        disk_gib=max(recipe.disk_gib, base.disk_gib),
        ami_name=name,
        image_tags={tags.RECIPE: recipe.name, tags.FINGERPRINT: step.fingerprint},
        run_tags={"Name": name},
        route=route,
        ssh_port=cloud.ssh_port if cloud and route == "public" else 22,
        subnet=settings.subnet,
        local_endpoint=cloud.ec2.meta.endpoint_url if cloud and local else None,
        external_plugins=tool.needs_plugins,
    )
    workspace.write(out, recipe, step.pins, manifest.opening(step, "by-hand", None), settings, launch)
    if not tool.needs_plugins:  # another Packer would have to download its plugins first
        tool.validate(out)
    return out / template.FILE


def _clear(out: Path) -> None:
    """Replace an earlier rendering, and nothing else."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out} is not a folder.", "Give --out a folder.")
    present = [out / name for name in workspace.NAMES if (out / name).exists()]
    ours = (out / template.FILE).is_file() and "rendered by bakery" in (out / template.FILE).read_text()
    if present and not ours:
        raise BadInput(f"{present[0]} exists, and bakery did not write it.", "Give --out an empty folder.")
    for path in present:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
