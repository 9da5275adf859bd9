"""An image: an AMI that bakery baked, and that passed its boot test."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bakery.aws import tags
from bakery.core import times
from bakery.core.files import Json

VERSION = r"\d{8}\.\d+"


@dataclass(frozen=True, eq=False)
class Image:
    """One version of a recipe in one region. `raw` is the AMI as EC2 described it."""

    recipe: str
    version: str
    name: str
    ami_id: str
    region: str
    fingerprint: str
    ssh_user: str
    raw: Json = field(repr=False)
    _listed_at: datetime = field(default_factory=times.now, kw_only=True, repr=False)

    def __eq__(self, other: object) -> bool:
        """Whether the two are one AMI, whichever of `build`, `images` and `resolve` gave them."""
        return isinstance(other, Image) and (self.region, self.ami_id) == (other.region, other.ami_id)

    def __hash__(self) -> int:
        return hash((self.region, self.ami_id))

    @classmethod
    def of(cls, raw: Json, region: str) -> "Image | None":
        """The image that an AMI is, or None unless bakery made it and it passed its boot test."""
        marks = tags.of(raw)
        recipe = marks.get(tags.RECIPE)
        version = marks.get(tags.VERSION, "")
        if not recipe or not re.fullmatch(VERSION, version):
            return None
        if raw.get("Name") != f"{recipe}-{version}":  # a copy made by hand has the tags, but another name
            return None
        if marks.get(tags.STATE) != tags.READY or raw["State"] != "available":
            return None
        return cls(
            recipe=recipe,
            version=version,
            name=raw["Name"],
            ami_id=raw["ImageId"],
            region=region,
            fingerprint=marks.get(tags.FINGERPRINT, ""),
            ssh_user=marks.get(tags.SSH_USER, ""),
            raw=raw,
        )

    @property
    def tags(self) -> dict[str, str]:
        return tags.of(self.raw)

    @property
    def created(self) -> str:
        """When EC2 made the AMI, in UTC."""
        return times.iso(times.parse_instant(self.raw["CreationDate"]))

    @property
    def home(self) -> str:
        """The region that baked the image, and holds its record."""
        return self.tags.get(tags.HOME, self.region)

    @property
    def resumed(self) -> bool:
        """Whether `build --resume` made it, so that it may hold what a bake of its recipe would not."""
        return tags.RESUMED in self.tags

    @property
    def deprecated(self) -> bool:
        """Whether the image is deprecated or about to be, since AWS only takes a time that is still ahead."""
        if "DeprecationTime" not in self.raw:
            return False
        return times.parse_instant(self.raw["DeprecationTime"]) <= times.now() + timedelta(minutes=5)

    def was_listed_within(self, span: timedelta) -> bool:
        """Whether `raw` is no older than that."""
        return times.now() - self._listed_at < span

    def summary(self) -> Json:
        """The keys with which `--json` names an image."""
        return {
            "recipe": self.recipe,
            "version": self.version,
            "name": self.name,
            "ami_id": self.ami_id,
            "region": self.region,
            "fingerprint": self.fingerprint,
            "ssh_user": self.ssh_user,
            "created": self.created,
            "resumed": self.resumed,
        }


@dataclass(frozen=True)
class RegionalAmi:
    """An original or a copy in any state, as its region describes it."""

    region: str
    raw: Json

    @property
    def ami_id(self) -> str:
        return str(self.raw["ImageId"])


def order(version: str) -> tuple[int, ...]:
    """The key that sorts versions by age, so that 20260101.10 follows 20260101.9."""
    return tuple(map(int, version.split(".")))
