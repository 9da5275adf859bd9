"""Against moto in this process: the local cloud has no NFS, so only the calls are tested."""

import pytest
from moto import mock_aws

from bakery import aws
from bakery.aws import network
from bakery.cluster import efs
from bakery.core import settings
from bakery.core.errors import BadInput


def test_a_file_system_and_its_mount_target_are_made_once(project, monkeypatch):
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    with mock_aws():
        cloud = aws.connect(settings.load(region="us-east-1"))
        subnet = network.own_subnets(cloud)[0]
        first = efs.ensure(cloud, "datasets")
        assert efs.ensure(cloud, "datasets") == efs.ensure(cloud, first) == first
        assert efs.mount_address(cloud, first, subnet) == efs.mount_address(cloud, first, subnet)
        [described] = cloud.client("efs").describe_file_systems()["FileSystems"]
        assert (described["Encrypted"], described["NumberOfMountTargets"]) == (True, 1)
        with pytest.raises(BadInput, match="There is no fs-0"):
            efs.ensure(cloud, "fs-0")
