"""Making one ready copy of an image in another region."""

import hashlib
import json

from bakery import aws
from bakery.aws import amis, lag, tags
from bakery.core.errors import BakeryError
from bakery.core.files import Json
from bakery.registry import admission, copies
from bakery.registry.images import Image
from bakery.registry.record import Record


class Copier:
    """Follows a copy by its id, since a listing by name may miss it, or show it before its tags."""

    def __init__(self, record: Record, image: Image, region: str, key: str | None) -> None:
        self.record, self.image, self.key = record, image, key
        self.cloud = record.cloud.in_region(region)
        self.has_copied = False  # in this run
        self._ami_id: str | None = None
        self._spent = copies.spent(record, image.recipe)

    def advance(self) -> Image | None:
        """One step towards a ready copy. None while it is under way."""
        self._ami_id = self._ami_id or self._earlier_copy()
        if self._ami_id is None:
            with aws.tolerating("ResourceLimitExceeded"):  # too many copies are under way; the next step tries again
                self._start()
            return None
        ami_id = self._ami_id
        raw = lag.until(self.cloud, lambda: amis.describe(self.cloud, ami_id))
        if raw is None or raw["State"] in (*amis.FAILED, "deregistered"):
            self._give_up(ami_id, raw)
            return None
        if raw["State"] == "disabled":
            raise BakeryError(f"The copy {ami_id} is disabled; enable or deregister it.")
        if raw["State"] != "available":
            return None
        if ready := Image.of(raw, self.cloud.region):
            return ready
        admission.require_imdsv2(self.cloud, ami_id)
        return admission.make_ready(self.cloud, raw)

    def _earlier_copy(self) -> str | None:
        if recorded := copies.read(self.record, self.image.recipe).get(self.image.version, {}).get(self.cloud.region):
            return recorded
        # The record lacks a copy if its run was cut short, or if an earlier release made it.
        for _ in lag.looks(self.cloud):
            named = amis.own_amis(self.cloud, {"name": self.image.name})
            found = [raw for raw in named if raw["ImageId"] not in self._spent and raw["State"] != "deregistered"]
            strangers = [raw for raw in found if tags.of(raw).get(tags.SOURCE) != self.image.ami_id]
            if not strangers:
                return str(found[0]["ImageId"]) if found else None
        raise BakeryError(f"{strangers[0]['ImageId']} has the name {self.image.name}, and is not a copy of this image.")

    def _give_up(self, ami_id: str, raw: Json | None) -> None:
        """An earlier run's copy is replaced; one of this run's is an error."""
        self._spent.add(ami_id)
        self._ami_id = None
        if raw:
            amis.remove(self.cloud, raw)
        copies.note_spent(self.record, self.image, self.cloud.region, ami_id)
        if self.has_copied:
            self.has_copied = False
            reason = (raw or {}).get("StateReason", {}).get("Message", "no reason given")
            raise BakeryError(f"The copy failed: {reason}.")

    def _start(self) -> None:
        image = self.image
        # A bake that was cut short may have left its run's tags, by which a sweep would take the copy.
        kept = {name: value for name, value in image.tags.items() if not name.startswith(("aws:", *tags.TEMPORARY))}
        marks = kept | {tags.STATE: tags.COPYING, tags.HOME: image.region, tags.SOURCE: image.ami_id}
        request = {
            "SourceImageId": image.ami_id,
            "SourceRegion": image.region,
            "Name": image.name,
            "Description": admission.description(image.fingerprint, image.ssh_user),
            "Encrypted": True,
            **({"KmsKeyId": self.key} if self.key else {}),
            "TagSpecifications": tags.specifications(dict(sorted(marks.items())), "image", "snapshot"),
        }
        # The same token for a run that repeats this one, so that AWS gives it the same copy.
        token = hashlib.sha256(json.dumps([request, self.cloud.region, sorted(self._spent)]).encode()).hexdigest()
        answer = lag.retrying(self.cloud, lambda: self.cloud.ec2.copy_image(**request, ClientToken=token))
        self._ami_id, self.has_copied = answer["ImageId"], True
        copies.note(self.record, image, self.cloud.region, answer["ImageId"])
