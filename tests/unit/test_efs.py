"""Against moto in this process: the local cloud has no NFS, so only the calls are tested."""

import pytest
from moto import mock_aws

from bakery import aws
from bakery.aws import network
from bakery.cluster import efs
from bakery.core import settings
from bakery.core.errors import BadInput


@pytest.fixture
def moto_cloud(project, monkeypatch):
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    with mock_aws():
        yield aws.connect(settings.load(region="us-east-1"))


def file_systems(cloud):
    return cloud.client("efs").describe_file_systems()["FileSystems"]


def test_a_file_system_is_made_once_and_found_by_name_or_id(moto_cloud):
    first = efs.ensure(moto_cloud, "datasets")
    assert efs.ensure(moto_cloud, "datasets") == first
    assert efs.ensure(moto_cloud, first) == first
    assert [described["Encrypted"] for described in file_systems(moto_cloud)] == [True]


def test_a_zone_gets_one_mount_target(moto_cloud):
    file_system = efs.ensure(moto_cloud, "datasets")
    subnet = network.own_subnets(moto_cloud)[0]
    address = efs.mount_address(moto_cloud, file_system, subnet)
    assert efs.mount_address(moto_cloud, file_system, subnet) == address
    assert file_systems(moto_cloud)[0]["NumberOfMountTargets"] == 1


def test_an_unknown_id_is_not_taken_for_a_name_to_create(moto_cloud):
    with pytest.raises(BadInput, match="There is no fs-0"):
        efs.ensure(moto_cloud, "fs-0")
