"""The Packer template."""

from dataclasses import dataclass, field

import jinja2

from bakery.bake.ami import hcl
from bakery.core import assets, times
from bakery.core.files import Json
from bakery.core.settings import Settings
from bakery.recipe.model import Recipe

FILE = "bake.pkr.hcl"
_WAIT_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Launch:
    """What a template needs beyond recipe and settings. Without a key and group, Packer makes its own."""

    region: str
    source_ami: str
    root_device: str
    disk_gib: int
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


def root_disk(recipe: Recipe, settings: Settings, size: int) -> Json:
    """As EC2's `Ebs` block. The image inherits it, so any speed above the free baseline is the recipe's choice."""
    builder = recipe.spec.builder
    kind = builder.disk_type
    speed = {"Iops": builder.disk_iops} | ({"Throughput": builder.disk_throughput} if kind == "gp3" else {})
    key = {"KmsKeyId": settings.kms_key} if settings.kms_key else {}
    return {"VolumeSize": size, "VolumeType": kind, **speed, "DeleteOnTermination": True, "Encrypted": True, **key}


def render(recipe: Recipe, settings: Settings, launch: Launch) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        variable_start_string="<<",
        variable_end_string=">>",
        finalize=hcl.literal,  # every value is a literal, so none can be forgotten
    )
    pause = 1 if launch.local_endpoint else 5
    # The rest of the recipe's tags reach the image after the bake, without Packer.
    early_tags = {k: v for k, v in recipe.spec.tags.items() if hcl.survives_plugins(k) and hcl.survives_plugins(v)}
    return environment.from_string((assets.PACKER / f"{FILE}.j2").read_text()).render(
        recipe=recipe,
        settings=settings,
        launch=launch,
        disk=root_disk(recipe, settings, launch.disk_gib),
        run_tags=early_tags | launch.run_tags,
        lifetime=f"{times.parse_duration(settings.bake_timeout).total_seconds():.0f}s",
        first_boot="sudo sh /var/tmp/bakery/bin/first-boot {} {}".format(*recipe.system.release),
        pause=pause,
        attempts=_WAIT_SECONDS // pause,
    )
