"""The builder's second volume is launched like its root, and never becomes part of an image."""

import re

import pytest

from bakery.bake.ami import kept_builder, scratch_disk, template
from bakery.core import settings
from bakery.core.errors import BakeryError
from bakery.local.ec2 import data_volumes
from tests.scripted import ami
from tests.unit.build_specs import step_of

ROOT = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 60}}
SCRATCH = {"DeviceName": scratch_disk.DEVICE, "Ebs": {"VolumeSize": 60}}
NO_SCRATCH = {"DeviceName": scratch_disk.DEVICE, "NoDevice": ""}


def rendered(project, builder="{}", endpoint=None):
    project.recipe("r", f"os: debian13\nbuilder: {builder}")
    step = step_of()
    launch = template.Launch("us-east-1", step.base, "r-1", {}, local_endpoint=endpoint)
    template.write(project.dir, step, settings.load(), launch)
    return (project.dir / template.FILE).read_text()


def blocks(text, kind):
    found = re.findall(rf"  {kind}_block_device_mappings \{{\n(.*?)\n  \}}", text, re.DOTALL)
    return [dict(re.findall(r"(\w+) += (.*)", block)) for block in found]


def test_it_is_as_large_fast_encrypted_and_short_lived_as_the_root_and_left_out_of_the_image(project):
    text = rendered(project, "{disk_gib: 90, disk_iops: 4000, disk_throughput: 500}")
    root, scratch = blocks(text, "launch")
    assert scratch == root | {"device_name": '"/dev/xvdbk"'}
    assert scratch["delete_on_termination"] == scratch["encrypted"] == "true"
    assert blocks(text, "ami") == [{"device_name": '"/dev/xvdbk"', "no_device": "true"}]


def test_an_io2_root_does_not_double_its_price(project):
    _, scratch = blocks(rendered(project, "{disk_type: io2, disk_iops: 20000}"), "launch")
    assert scratch["volume_type"] == '"gp3"' and "iops" not in scratch


def test_it_is_mounted_before_the_inputs_are_uploaded_to_it(project):
    text = rendered(project, "{disk_gib: 90}")
    assert text.index("sudo sh {{ .Path }} /dev/xvdbk 90") < text.index('destination = "/var/tmp/bakery/upload/')


def test_a_recipe_can_do_without_it(project):
    assert "xvdbk" not in rendered(project, "{scratch_disk: false}")


def test_a_local_bake_does_not_look_for_it(project):
    text = rendered(project, endpoint="http://127.0.0.1:1")
    assert len(blocks(text, "launch")) == 2 and "scratch-disk.sh" not in text


@pytest.mark.parametrize(("disks", "asked"), [([ROOT, SCRATCH], [NO_SCRATCH]), ([ROOT], None)])
def test_a_resumed_bake_leaves_it_out_too(scripted, disks, asked):
    scripted.answers["CreateImage"] = {"ImageId": "ami-1"}
    builder = {"InstanceId": "i-1", "InstanceLifecycle": "spot", "BlockDeviceMappings": disks}
    kept_builder.start_image(scripted.cloud, builder, "r-1", {"a": "b"})
    assert scripted.asked("CreateImage")[0].get("BlockDeviceMappings") == asked


def test_an_image_that_has_it_is_refused():
    scratch_disk.require_left_out(ami("ami-1", "r-1", BlockDeviceMappings=[ROOT, NO_SCRATCH]))
    with pytest.raises(BakeryError, match="scratch disk"):
        scratch_disk.require_left_out(ami("ami-1", "r-1", BlockDeviceMappings=[ROOT, SCRATCH]))


def test_the_local_cloud_images_a_volume_unless_it_is_told_not_to():
    assert data_volumes.with_changes([ROOT, SCRATCH], [], "/dev/xvda") == {scratch_disk.DEVICE: SCRATCH["Ebs"]}
    assert data_volumes.with_changes([ROOT, SCRATCH], [NO_SCRATCH], "/dev/xvda") == {}
