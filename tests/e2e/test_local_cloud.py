import boto3
import pytest
from botocore.exceptions import ClientError

from tests.project import until

STRANGER = "999999999999"


def refused(call, **arguments):
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    return caught.value.response["Error"]["Code"]


@pytest.fixture(scope="module")
def base(cloud):
    name = "/aws/service/debian/release/13/latest/amd64"
    return {"ami_id": cloud.client("ssm").get_parameter(Name=name)["Parameter"]["Value"], "ssh_user": "admin"}


def test_it_refuses_any_key_but_its_own(cloud):
    ours = cloud.variables()
    for keys, code in ((("a", "b"), "AuthFailure"), ((ours["AWS_ACCESS_KEY_ID"], "b"), "SignatureDoesNotMatch")):
        ec2 = boto3.Session(*keys).client("ec2", "us-east-1", endpoint_url=ours["AWS_ENDPOINT_URL"])
        assert refused(ec2.describe_images) == code


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"ImageId": "ami-0123456789abcdef0"}, "InvalidAMIID.NotFound"),
        ({"InstanceType": "z9.huge"}, "InvalidParameterValue"),
        ({"InstanceType": "c7g.large"}, "InvalidParameterValue"),
        ({"KeyName": "none"}, "InvalidKeyPair.NotFound"),
        ({"UserData": "x" * 20_000}, "InvalidParameterValue"),
        ({"MinCount": 40, "MaxCount": 40}, "InstanceLimitExceeded"),
        ({"NetworkInterfaces": [{"DeviceIndex": 0, "InterfaceType": "efa"}]}, "InvalidParameterCombination"),
        (
            {"NetworkInterfaces": [{"DeviceIndex": 0, "AssociatePublicIpAddress": True}, {"DeviceIndex": 1}]},
            "InvalidParameterCombination",
        ),
        ({"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 4}}]}, "InvalidBlockDeviceMapping"),
        ({"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"Throughput": 1000}}]}, "InvalidParameterValue"),
        (
            {"TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "aws:x", "Value": ""}]}]},
            "InvalidParameterValue",
        ),
    ],
)
def test_it_refuses_launches_that_aws_refuses(cloud, base, change, code):
    request = {"ImageId": base["ami_id"], "InstanceType": "t3.micro", "MinCount": 1, "MaxCount": 1}
    assert refused(cloud.client().run_instances, **request | change) == code


def test_a_fleet_that_cannot_launch_answers_with_errors(cloud, base):
    ec2 = cloud.client()
    ec2.create_launch_template(LaunchTemplateName="many", LaunchTemplateData={"ImageId": base["ami_id"]})
    template = {"LaunchTemplateName": "many", "Version": "1"}
    answer = ec2.create_fleet(
        Type="instant",
        LaunchTemplateConfigs=[{"LaunchTemplateSpecification": template, "Overrides": [{"InstanceType": "t3.micro"}]}],
        TargetCapacitySpecification={"TotalTargetCapacity": 40, "DefaultTargetCapacityType": "spot"},
    )
    ec2.delete_launch_template(LaunchTemplateName="many")
    [error] = answer["Errors"]
    assert error["ErrorCode"] == "InstanceLimitExceeded"
    assert error["Lifecycle"] == "spot"
    assert answer["Instances"] == []


def test_the_base_is_the_owners_newest_of_the_right_architecture_on_any_page(cloud):
    ours, theirs = cloud.client(), cloud.client(account=STRANGER)
    ids = [ours.register_image(Name=f"golden-{n}", Architecture="x86_64")["ImageId"] for n in range(7)]
    ours.register_image(Name="golden-arm", Architecture="arm64")
    lure = theirs.register_image(Name="golden-9", Architecture="x86_64")["ImageId"]
    theirs.modify_image_attribute(ImageId=lure, LaunchPermission={"Add": [{"Group": "all"}]})
    assert "NextToken" in ours.describe_images(Owners=["self"], MaxResults=5)
    cloud.recipe("picky", "os: debian13\nbase: {name: golden-*, owner: '123456789012'}")
    assert cloud.json("plan", "picky")[0]["base_ami_id"] == ids[-1]
    assert "found no base" in cloud.run("plan", "picky", "--set", "base.name=none-*", code=2).stderr
    assert (
        "Architecture"
        in cloud.run("plan", "picky", "--set", f"base.ami={ids[0]}", "--set", "arch=arm64", code=2).stderr
    )


def test_a_bucket_of_our_name_that_a_stranger_owns_is_not_used(cloud):
    cloud.client("s3", account=STRANGER).create_bucket(Bucket="squatted")
    cloud.recipe("other")
    assert "another account" in cloud.run("build", "other", code=1, env={"BAKERY_BUCKET": "squatted"}).stderr


def test_an_instance_borrows_from_the_host_cannot_change_it_and_survives_its_own_reboot(cloud, base):
    with cloud.instance(base) as ssh:
        for attempt in (
            "sysctl -w vm.swappiness=$(sysctl -n vm.swappiness)",
            "mount -t tmpfs x /mnt",
            "touch /run/local-cloud/x",
        ):
            assert ssh(f"sudo sh -c '{attempt}' >/dev/null 2>&1 || echo refused") == "refused"
        # The manual lists this among the differences from AWS.
        assert ssh("sudo systemd-run -q --wait -p DynamicUser=yes /bin/true; echo $?") == "226"
        assert ssh("sudo systemd-run -q --wait -p User=nobody -p ProtectSystem=strict /bin/true; echo $?") == "0"
        # A recipe's script starts in this way, and its pip needs the lent certificates.
        assert ssh("sudo su -l -c 'printenv PIP_CERT'").startswith("/run/local-cloud/")
        assert "unreachable 169.254.0.0/16" in ssh("ip route")
        ssh("touch ~/disk /tmp/memory; sudo systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
        until(lambda: ssh("[ -e disk ] && [ ! -e /tmp/memory ] && echo back", code=None) == "back")
