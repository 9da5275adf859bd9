"""The formats of `bakery resolve`."""

import json
import shlex
from dataclasses import dataclass
from typing import Literal

from bakery import aws
from bakery.core.files import Json
from bakery.registry.images import Image

Format = Literal["id", "name", "env", "regions"]


@dataclass(frozen=True)
class Rendering:
    """An image as the text that a launcher takes, and as the data that `--json` prints instead."""

    text: str
    data: Json


def render(cloud: aws.Cloud, image: Image, form: Format, shared: bool = False) -> Rendering:
    """The image in one format. Of one that another account has `shared`, no copy in another region is known."""
    if form == "id":
        return Rendering(image.ami_id, image.summary())
    if form == "name":
        return Rendering(image.name, image.summary())
    if form == "env":
        return Rendering(shell_variables(image), image.summary())
    from bakery.registry import copies  # no other format needs its model

    regions = {image.region: image.ami_id} if shared else copies.ids_by_region(cloud, image)
    return Rendering(json.dumps(regions, indent=2), image.summary() | {"regions": regions})


def shell_variables(image: Image) -> str:
    """Shell lines for `eval`. NCLUSTER_IMAGE is not exported, because ncluster 0.1.91 would then fail at import."""
    lines = [
        f"export AMI={shlex.quote(image.ami_id)}",
        f"NCLUSTER_IMAGE={shlex.quote(image.name)}",
        f"export NCLUSTER_SSH_USERNAME={shlex.quote(image.ssh_user)}",
        f"export AMI_NAME={shlex.quote(image.name)}",
    ]
    return "\n".join(lines)
