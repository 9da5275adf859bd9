"""Root volumes. While one is attached, its instance holds its layers and files; otherwise it holds them itself."""

from bakery.core.files import Json
from bakery.local.disks import Disks
from bakery.local.store import Resource, Store


def root_id(instance: Resource) -> str:
    """The id of an instance's root volume."""
    return str(instance.data["BlockDeviceMappings"][0]["Ebs"]["VolumeId"])


class Volumes:
    """The root volumes of one cloud. Callers hold the store's lock, and have halted the instance."""

    def __init__(self, store: Store, disks: Disks) -> None:
        self.store = store
        self.disks = disks

    def detach(self, instance: Resource) -> Resource:
        """Take an instance's root volume from it, with its files, and give that volume."""
        volume = self.store.get("volume", root_id(instance))
        assert volume
        self.disks.hand_over(instance.id, volume.id)
        zone = instance.data["Placement"]["AvailabilityZone"]  # the first release stored none for a volume
        volume.data.update(State="available", Attachments=[], AvailabilityZone=zone)
        volume.private.update(layers=instance.private["layers"], disk=instance.private["disk"])
        self.store.save(volume)
        return volume

    def attach(self, instance: Resource, volume: Resource) -> None:
        self.disks.hand_over(volume.id, instance.id)
        instance.private.update(layers=volume.private.pop("layers"), disk=volume.private.pop("disk"))
        instance.data["BlockDeviceMappings"][0]["Ebs"]["VolumeId"] = volume.id
        volume.data["Attachments"] = [{"InstanceId": instance.id, "Device": instance.data["RootDeviceName"]}]
        self.store.save(instance)
        self.store.save(volume)

    def delete(self, volume: Resource) -> None:
        """Delete a volume that is detached, with its files."""
        self.store.remove(volume)
        self.disks.discard(volume.id)

    def release(self, instance: Resource) -> None:
        """Delete or free the volumes of an instance that has ended."""
        self._release(root_id(instance), instance.private["disk"])
        for mapping in instance.data["BlockDeviceMappings"][1:]:
            self._release(mapping["Ebs"]["VolumeId"], mapping["Ebs"])

    def _release(self, volume_id: str, disk: Json) -> None:
        volume = self.store.get("volume", volume_id)
        if volume is None:
            return
        if disk.get("DeleteOnTermination"):
            self.store.remove(volume)
        else:
            volume.data.update(State="available", Attachments=[])
            self.store.save(volume)
