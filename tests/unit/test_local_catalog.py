"""A project's own instance types and systems on the local cloud."""

from urllib.parse import urlencode

import pytest
from botocore.parsers import create_parser
from werkzeug import Request

from bakery.local import bases, control
from bakery.local.ec2 import wire
from bakery.local.ec2.offerings import Offerings
from bakery.local.layout import Layout
from bakery.local.moto_box import Moto
from bakery.local.protocol import Refusal
from bakery.local.store import Store

CATALOG = """
gpus: {X100: {capability: 130, drivers: [open], min_driver: "610", min_cuda: "13.0"}}
instance_types: {p9.48xlarge: {gpu: X100, gpus: 8, efas: 16}}
systems:
  debian14: {release: [debian, "14"], packager: apt, owner: "136693071363", pattern: "debian-14-{deb}-*",
             ssh_user: admin, glibc: "2.42", gcc: 15, container: "bootstrap:forky"}
"""


@pytest.fixture
def offerings(project):
    return Offerings(Moto(), project.write("catalog.yaml", CATALOG))


def ask(offerings, action, arguments):
    form = [("Action", action), ("Version", "2016-11-15"), *arguments.items()]
    request = Request.from_values(method="POST", data=urlencode(form), content_type="application/x-www-form-urlencoded")
    body = offerings.answer("us-east-1", action, form, request).get_data()
    shape = wire.model().operation_model(action).output_shape
    return create_parser("ec2").parse({"status_code": 200, "headers": {}, "body": body}, shape)


def test_an_added_type_is_described_with_its_gpus_and_efa_devices(offerings):
    [described] = ask(offerings, "DescribeInstanceTypes", {"InstanceType.1": "p9.48xlarge"})["InstanceTypes"]
    assert described["GpuInfo"]["Gpus"] == [{"Name": "X100", "Manufacturer": "NVIDIA", "Count": 8}]
    assert described["NetworkInfo"]["EfaInfo"] == {"MaximumEfaInterfaces": 16}
    assert len(described["NetworkInfo"]["NetworkCards"]) == 16


def test_an_added_type_is_offered_in_every_zone(offerings):
    query = {"LocationType": "availability-zone", "Filter.1.Name": "instance-type", "Filter.1.Value.1": "p9.48xlarge"}
    offered = ask(offerings, "DescribeInstanceTypeOfferings", query)["InstanceTypeOfferings"]
    assert [offer["Location"] for offer in offered] == offerings.zones("us-east-1")


@pytest.mark.parametrize("name", ["p9.96xlarge", "p5.*"])
def test_a_name_that_is_no_type_is_refused(offerings, name):
    with pytest.raises(Refusal, match="Invalid value"):
        offerings.instance_type("us-east-1", name)


def test_an_added_system_has_a_base_image(project):
    store = Store(project.dir / "state")
    bases.seed(store, "us-east-1", project.write("catalog.yaml", CATALOG))
    assert "debian-14-amd64-local" in [image.data["Name"] for image in store.all("image")]


def test_the_server_keeps_the_last_catalog_that_had_no_mistake(project):
    layout = Layout(project.state)
    good = project.write("catalog.yaml", CATALOG).read_text()
    control._share_catalog(layout)
    project.write("catalog.yaml", "gpus: 3")
    control._share_catalog(layout)
    assert layout.catalog_file.read_text() == good
