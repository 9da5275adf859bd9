"""Channels. The history in the bucket is the truth; the SSM parameter is what launchers read."""

import re
import secrets
import time
from dataclasses import asdict, dataclass, field

from bakery import aws, process, times
from bakery.errors import BadInput
from bakery.files import Json
from bakery.registry.images import VERSION, Image
from bakery.registry.record import Record

LATEST = "latest"
STABLE = "stable"
_REWRITE_AFTER = 10


@dataclass(frozen=True)
class Move:
    action: str  # build, promote or rollback
    version: str
    ami_id: str
    who: str
    reason: str = ""
    forced: bool = False
    when: str = field(default_factory=times.iso)
    # Lets a write whose reply was lost recognise itself.
    id: str = field(default_factory=lambda: secrets.token_hex(8))


def check_name(channel: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", channel, re.ASCII) or re.fullmatch(VERSION, channel):
        raise BadInput(f"'{channel}' cannot name a channel.", "Use letters, digits and -_. and not a version.")
    return channel


def parameter(recipe: str, channel: str) -> str:
    return f"/bakery/{recipe}/{channel}"


def _key(recipe: str, channel: str) -> str:
    return f"channels/{recipe}/{channel}.json"


def _moves(document: Json | None) -> list[Move]:
    return [Move(**entry) for entry in document["moves"]] if document else []


def history(record: Record, recipe: str, channel: str) -> list[Move]:
    return _moves(record.read(_key(recipe, channel)))


def pointer(cloud: aws.Cloud, recipe: str, channel: str) -> str | None:
    with aws.tolerating("ParameterNotFound"):
        return str(cloud.client("ssm").get_parameter(Name=parameter(recipe, channel))["Parameter"]["Value"])
    return None


def pointers(cloud: aws.Cloud, recipe: str | None = None) -> dict[tuple[str, str], str]:
    """AMI ids by recipe and channel."""
    path = f"/bakery/{recipe}" if recipe else "/bakery"
    listed = cloud.pages("ssm", "get_parameters_by_path", "Parameters", Path=path, Recursive=True)
    names = ((entry["Name"].split("/"), entry["Value"]) for entry in listed)
    return {(parts[2], parts[3]): value for parts, value in names if len(parts) == 4}


def move(record: Record, image: Image, channel: str, action: str, reason: str = "") -> None:
    """Point the channel at the image, unless it is there already."""
    entry = Move(action, image.version, image.ami_id, record.cloud.caller, reason)

    def append(document: Json | None) -> Json:
        moves = _moves(document)
        if not (entry in moves or (moves and moves[-1].ami_id == image.ami_id)):
            moves.append(entry)
        return {"moves": [asdict(item) for item in moves]}

    record.update(_key(image.recipe, channel), append)
    settle(record, image.recipe, channel)


def settle(record: Record, recipe: str, channel: str) -> None:
    """Write the parameter until it agrees with the history.

    SSM has no compare-and-swap and validates an image after it has answered, so only reading both
    again shows that a write took effect and that no racing writer overtook it.
    """
    cloud = record.cloud
    written: dict[str, float] = {}

    def agree() -> bool:
        current = pointer(cloud, recipe, channel)
        wanted = history(record, recipe, channel)[-1].ami_id
        if current != wanted and time.monotonic() - written.get(wanted, -_REWRITE_AFTER) >= _REWRITE_AFTER:
            written.clear()
            with aws.tolerating("TooManyUpdates"):
                cloud.client("ssm").put_parameter(
                    Name=parameter(recipe, channel),
                    Value=wanted,
                    Type="String",
                    DataType="aws:ec2:image",
                    Overwrite=True,
                )
                written[wanted] = time.monotonic()
        return current == wanted

    process.wait_for(agree, f"{parameter(recipe, channel)} to take its new value", 120)
