"""The Packer template."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from bakery.bake.ami import hcl, scratch_disk
from bakery.bake.plan import Step
from bakery.core import times
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.base_image import BaseImage

FILE = "bake.pkr.hcl"
_WAIT_SECONDS = 6 * 3600
_JINJA = jinja2.Environment(
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    variable_start_string="<<",
    variable_end_string=">>",
    finalize=hcl.literal,  # every value is a literal, so none can be forgotten
)


@dataclass(frozen=True)
class Launch:
    """Where and how the builder is launched. Without a key pair and a security group, Packer makes its own."""

    region: str
    base: BaseImage
    ami_name: str
    image_tags: dict[str, str]
    run_tags: dict[str, str] = field(default_factory=dict)
    expires: str | None = None
    route: str = "public"
    ssh_port: int = 22
    subnet: str | None = None
    security_group: str | None = None
    key_pair: str | None = None
    local_endpoint: str | None = None
    external_plugins: bool = False


def _scratch(step: Step, launch: Launch) -> Json:
    wanted = step.recipe.written.builder.scratch_disk
    # A local builder sees no second disk, so it spends no time on the search unless the recipe asks for that.
    is_mounted = launch.local_endpoint is None if wanted is None else wanted
    return {"device": scratch_disk.DEVICE, "is_attached": wanted is not False, "is_mounted": is_mounted}


def write(folder: Path, step: Step, settings: Settings, launch: Launch) -> None:
    """Render the BuildSpec's template into the folder."""
    spec = step.spec
    pause = 1 if launch.local_endpoint else 5
    # The rest of the recipe's tags reach the image after the bake, without Packer.
    early_tags = {
        key: value
        for key, value in step.recipe.written.tags.items()
        if hcl.survives_plugins(key) and hcl.survives_plugins(value)
    }
    text = _JINJA.from_string(spec.template.read().decode()).render(
        recipe=step.recipe,
        settings=settings,
        launch=launch,
        disk=spec.disk,
        scratch=_scratch(step, launch),
        run_tags=early_tags | launch.run_tags,
        lifetime=f"{times.parse_duration(settings.bake_timeout).total_seconds():.0f}s",
        os_release=shlex.join(spec.os_release),
        pause=pause,
        attempts=_WAIT_SECONDS // pause,
    )
    (folder / FILE).write_text(text, "utf-8")
