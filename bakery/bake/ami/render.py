"""`bakery render`: a folder that Packer can build without bakery."""

import shutil
from dataclasses import replace
from pathlib import Path

from bakery import aws
from bakery.aws import network, tags
from bakery.bake import base_fit, job, lint, plan, provenance, secret_inputs
from bakery.bake.ami import hcl, packer, template, workspace
from bakery.core import files, frozen, progress, times
from bakery.core.errors import BadInput
from bakery.core.settings import Settings
from bakery.recipe.base_image import BaseImage
from bakery.recipe.lock.pinning import Pinner
from bakery.recipe.model import Recipe

_NO_PARENT_YET = "ami-00000000000000000"


def render(settings: Settings, cloud: aws.Cloud | None, recipe: Recipe, out: Path) -> Path:
    """Write the folder, and give the template's path. Without a cloud, the recipe must have `base.ami`."""
    lint.require_no_clash(recipe)
    lint.require_inputs([recipe])
    _clear(out)
    step = _plan(settings, cloud, recipe)
    base_fit.require(cloud, [replace(step, reuse=None)])
    if secrets := secret_inputs.names(recipe):
        progress.note(f"No secret is written out. Export {', '.join(secrets)} before you run `packer build`.")
    base = step.base
    if base is None:
        progress.warn(f"The parent of {recipe.name} has no image yet, so `source_ami` is a placeholder.")
        base = _assumed_base(recipe, _NO_PARENT_YET)

    tool = packer.find(settings, step.recipe.rehearsal)
    launch = _launch(settings, cloud, step, base, tool)
    facts = provenance.recipe_facts(step, "by-hand", base, None, job.git_state(recipe.path))
    with frozen.big_files() as big_files:
        workspace.write(out, step, big_files, facts, settings, launch)
    if not tool.needs_plugins:  # another Packer would have to download its plugins first
        tool.validate(out)
    return out / template.FILE


def _plan(settings: Settings, cloud: aws.Cloud | None, recipe: Recipe) -> plan.Step:
    pinner = Pinner(settings, cloud, lenient=True, downloads=False)
    if cloud:
        return plan.plan(cloud, plan.pin(pinner, [recipe], cloud.is_local))[-1]
    assert recipe.written.base.ami
    [pinned] = plan.pin(pinner, [recipe], local=False)
    pinned = replace(pinned, base=_assumed_base(recipe, recipe.written.base.ami))
    return replace(plan.draft(pinned, settings.kms_key, frozen.Reader()), reason="rendered")


def _assumed_base(recipe: Recipe, ami_id: str) -> BaseImage:
    """A base that cannot be looked up is taken to be like the operating system's own image."""
    return BaseImage(ami_id, name="", owner="", root_device=recipe.system.root_device, disk_gib=0)


def _launch(
    settings: Settings, cloud: aws.Cloud | None, step: plan.Step, base: BaseImage, tool: packer.Packer
) -> template.Launch:
    # Never `ready`, and outside bakery's versions: only a boot test makes an image one of ours.
    name = f"{step.recipe.name}-by-hand-{times.now():%Y%m%d%H%M%S}"
    route = network.route(cloud) if cloud else settings.ssh
    of_platform = {
        key: value
        for key, value in base_fit.image_tags(step).items()
        if key not in step.recipe.written.tags and hcl.survives_plugins(key + value)
    }
    return template.Launch(
        region=cloud.region if cloud else settings.region or aws.region_from_environment() or "us-east-1",
        base=base,
        ami_name=name,
        image_tags=of_platform | {tags.RECIPE: step.recipe.name, tags.FINGERPRINT: step.fingerprint},
        run_tags={"Name": name},
        route=route,
        ssh_port=cloud.ssh_port if cloud and route == "public" else 22,
        subnet=settings.subnet,
        local_endpoint=cloud.ec2.meta.endpoint_url if cloud and cloud.is_local else None,
        external_plugins=tool.needs_plugins,
    )


def _clear(out: Path) -> None:
    """Remove an earlier rendering, and nothing else."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out} is not a folder.", "Give --out a folder.")
    present = [out / name for name in workspace.NAMES if (out / name).exists()]
    old_template = out / template.FILE
    is_ours = old_template.is_file() and b"rendered by bakery" in files.read_bytes(old_template)
    if present and not is_ours:
        raise BadInput(f"{present[0]} exists, and bakery did not write it.", "Give --out an empty folder.")
    for path in present:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
