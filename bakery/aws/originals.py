"""The root volumes that a borrowed cluster had, which wait detached until they are put back."""

from dataclasses import astuple, dataclass, fields

from bakery.aws import root_volumes, tags
from bakery.core.files import Json


@dataclass(frozen=True)
class Original:
    """One node's volume, with the image that it came from. The node has this as a tag, so no crash loses it."""

    volume_id: str
    ami_id: str
    image: str
    ssh_user: str
    expires: str  # the time limit that it knows of

    @classmethod
    def of(cls, raw: Json) -> "Original | None":
        """What an instance's tag says, whether or not the volume has been put back."""
        words = tags.of(raw).get(tags.ORIGINAL, "").split()
        return cls(*words) if len(words) == len(fields(cls)) else None

    @property
    def as_tag(self) -> dict[str, str]:
        return {tags.ORIGINAL: " ".join(astuple(self))}


def waiting(raw: Json) -> Original | None:
    """An instance's original, if that has not been put back."""
    original = Original.of(raw)
    if original and original.volume_id != root_volumes.id_of(raw):
        return original
    return None


def attached(raw: Json) -> Original | None:
    """An instance's original, if that is its root volume."""
    return None if waiting(raw) else Original.of(raw)


def running_ami(raw: Json) -> str:
    """The AMI that an instance's disk came from. EC2 does not promise to show it again for a volume that is back."""
    if original := attached(raw):
        return original.ami_id
    return str(raw["ImageId"])
