"""A user's project: a folder, a home of its own, and the real `bakery` command."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import boto3

from tests.fork_server import ForkServer

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
# Shared by all tests, since a base takes half a minute to make.
CACHE = Path(os.environ.get("BAKERY_TEST_CACHE") or ROOT / ".cache")
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
LIVE = ["pending", "running", "stopping", "stopped", "shutting-down"]


def isolated_environment(home):
    """No credentials, no W&B key, no metadata address, no vulnerability feed and no telemetry."""
    dropped = ("AWS_", "BAKERY_", "WANDB_", "XDG_", "GITHUB_", "ANSIBLE_", "SSH_", "GRYPE_", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return kept | {
        "HOME": str(home),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "tests/guard"),
        "BAKERY_HOME": str(home / "state"),
        "BAKERY_CACHE": str(CACHE),
        "AWS_EC2_METADATA_DISABLED": "true",
        "CHECKPOINT_DISABLE": "1",
        # grype is no Python program, so tests/guard cannot keep it from its feed.
        "GRYPE_DB_AUTO_UPDATE": "false",
        "GRYPE_DB_UPDATE_URL": "http://127.0.0.1:9/no-feed",
        "GRYPE_DB_CACHE_DIR": str(home / "no-advisories"),
        "GRYPE_CHECK_FOR_APP_UPDATE": "false",
        "WANDB_MODE": "disabled",
        "WANDB_ERROR_REPORTING": "false",
    }


# The forks of one process order their sets alike, while new processes do not. So two servers take turns, and a
# fingerprint that depends on such an order differs between a `build` and the next command.
# botocore notes folders in the home as it is imported, and those must not be the developer's.
_FORK_SERVERS = itertools.cycle([ForkServer(isolated_environment(Path("/nonexistent"))) for _ in range(2)])


@cache
def _session():
    """One for all clients, so that AWS's models are read once."""
    return boto3.Session()


def tags_of(resource):
    return {tag["Key"]: tag["Value"] for tag in resource["Tags"]}


def until(probe, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def publish_base(project, name):
    """Act as Debian releasing a new image."""
    ec2 = project.client(account="136693071363")
    old = project.client("ssm").get_parameter(Name="/aws/service/debian/release/13/latest/amd64")["Parameter"]["Value"]
    new = ec2.copy_image(SourceImageId=old, SourceRegion="us-east-1", Name=name)["ImageId"]
    until(lambda: ec2.describe_images(ImageIds=[new])["Images"][0]["State"] == "available")
    ec2.modify_image_attribute(ImageId=new, LaunchPermission={"Add": [{"Group": "all"}]})
    return new


def _checked(done, code):
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr and "This is a bug" not in done.stderr, done.stderr
    return done


class Project:
    def __init__(self, top, local=True):
        self.dir, self.home = top / "project", top / "home"
        self.dir.mkdir(parents=True)
        self.home.mkdir()
        self.state = self.home / "state"
        self.env = isolated_environment(self.home) | ({"BAKERY_LOCAL": "1"} if local else {})
        self._variables = {}
        self._clients = {}

    def write(self, name, text):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def recipe(self, name, text="os: debian13\n", shell=None):
        """`shell` becomes the one task of a role of the recipe's own."""
        text = textwrap.dedent(text)
        if shell:
            task = {"name": f"Script of {name}", "ansible.builtin.shell": textwrap.dedent(shell)}
            self.write(f"recipes/roles/{name}/tasks/main.yml", json.dumps([task]))
            text += f"\nroles: [./roles/{name}]\n"
        return self.write(f"recipes/{name}.yaml", text)

    def start(self, *arguments, env=None):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [BIN / "bakery", *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.dir, env=self.env | (env or {}), text=True, **pipes)

    @staticmethod
    def finish(process, code=0):
        out, err = process.communicate(timeout=3600)
        return _checked(subprocess.CompletedProcess(process.args, process.returncode, out, err), code)

    def run(self, *arguments, code=0, env=None):
        """Where the program's start or its pipes are what is tested, use `start` and `finish`."""
        if done := next(_FORK_SERVERS).run(arguments, self.dir, self.env | (env or {})):
            return _checked(done, code)
        return self.finish(self.start(*arguments, env=env), code)

    def json(self, *arguments, code=0, env=None):
        return json.loads(self.run("--json", *arguments, code=code, env=env).stdout)

    def build(self, *arguments, env=None):
        return self.json("build", *arguments, env=env)[-1]

    def python(self, script, env=None):
        argv, env = [sys.executable, "-c", textwrap.dedent(script)], self.env | (env or {})
        return subprocess.run(argv, cwd=self.dir, env=env, capture_output=True, text=True, timeout=600)

    def variables(self, account="123456789012"):
        if account not in self._variables:
            self._variables[account] = self.json("local", "env", "--account", account)
        return self._variables[account]

    def client(self, service="ec2", region="us-east-1", account="123456789012"):
        """Kept, since making one costs as much as a hundred calls."""
        key = service, region, account
        if key not in self._clients:
            found = self.variables(account)
            self._clients[key] = _session().client(
                service,
                region,
                endpoint_url=found["AWS_ENDPOINT_URL"],
                aws_access_key_id=found["AWS_ACCESS_KEY_ID"],
                aws_secret_access_key=found["AWS_SECRET_ACCESS_KEY"],
            )
        return self._clients[key]

    def copies(self, image, recipe, numbers, **tags):
        """Versions 20260101.N of a recipe without baking them: real copies of an image. Gives their ids by N."""
        ec2 = self.client()
        [original] = ec2.describe_images(ImageIds=[image["ami_id"]])["Images"]
        disk = original["BlockDeviceMappings"][0]["Ebs"]
        [snapshot] = ec2.describe_snapshots(SnapshotIds=[disk["SnapshotId"]])["Snapshots"]
        key = {"KmsKeyId": snapshot["KmsKeyId"]} if "KmsKeyId" in snapshot else {}
        ids = {}
        for number in numbers:
            version = f"20260101.{number}"
            marks = tags_of(original) | {"bakery:recipe": recipe, "bakery:version": version} | tags
            listed = [{"Key": name, "Value": value} for name, value in marks.items()]
            ids[number] = ec2.copy_image(
                SourceImageId=original["ImageId"],
                SourceRegion="us-east-1",
                Name=f"{recipe}-{version}",
                Description=original["Description"],
                Encrypted=True,
                TagSpecifications=[{"ResourceType": "image", "Tags": listed}],
                **key,
            )["ImageId"]

        def states():
            return {copy["State"] for copy in ec2.describe_images(ImageIds=list(ids.values()))["Images"]}

        until(lambda: states() == {"available"})
        return ids

    def instances(self, states=None):
        filters = [{"Name": "instance-state-name", "Values": states}] if states else []
        return [i for r in self.client().describe_instances(Filters=filters)["Reservations"] for i in r["Instances"]]

    def leftovers(self):
        """All that bills or lingers, found without bakery's tags."""
        ec2 = self.client()
        amis = ec2.describe_images(Owners=["self"])["Images"]
        ready = [i for i in amis if {"Key": "bakery:state", "Value": "ready"} in i.get("Tags", [])]
        used = {m["Ebs"]["SnapshotId"] for image in ready for m in image["BlockDeviceMappings"]}
        groups = ec2.describe_security_groups()["SecurityGroups"]
        return [
            *(instance["InstanceId"] for instance in self.instances(LIVE)),
            *(key["KeyName"] for key in ec2.describe_key_pairs()["KeyPairs"]),
            *(group["GroupName"] for group in groups if group["GroupName"] != "default"),
            *(template["LaunchTemplateName"] for template in ec2.describe_launch_templates()["LaunchTemplates"]),
            *(volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]),
            *(address["PublicIp"] for address in ec2.describe_addresses()["Addresses"]),
            *(group["GroupName"] for group in ec2.describe_placement_groups()["PlacementGroups"]),
            *(image["Name"] for image in amis if image not in ready),
            *(s["SnapshotId"] for s in ec2.describe_snapshots()["Snapshots"] if s["SnapshotId"] not in used),
        ]

    @contextmanager
    def instance(self, image, **request):
        """Launch with plain boto3, as a user's launcher would. Yields a function that runs a command over SSH."""
        ec2, name = self.client(), f"test-{time.monotonic_ns()}"
        key = self.home / name
        key.write_text(ec2.create_key_pair(KeyName=name)["KeyMaterial"])
        key.chmod(0o600)
        group = ec2.create_security_group(GroupName=name, Description=name)["GroupId"]
        ec2.authorize_security_group_ingress(
            GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="127.0.0.1/32"
        )
        basics = {
            "InstanceType": "c6i.large",
            "MinCount": 1,
            "MaxCount": 1,
            "KeyName": name,
            "SecurityGroupIds": [group],
        }
        id = ec2.run_instances(ImageId=image["ami_id"], **basics, **request)["Instances"][0]["InstanceId"]

        def described(state):
            return next((i for i in self.instances([state]) if i["InstanceId"] == id), None)

        def attempt(command):
            address = until(lambda: described("running"), 180)["PublicIpAddress"]
            options = [
                "-F/dev/null",
                "-oServerAliveInterval=5",
                "-oConnectTimeout=10",
                "-oStrictHostKeyChecking=no",
                "-oUserKnownHostsFile=/dev/null",
                "-oLogLevel=error",
            ]
            target = [f"-i{key}", f"-p{self.variables()['BAKERY_SSH_PORT']}", f"{image['ssh_user']}@{address}"]
            return subprocess.run(["ssh", *options, *target, command], capture_output=True, text=True, timeout=300)

        def ssh(command, code=0):
            done = attempt(command)
            assert code is None or done.returncode == code, done
            return done.stdout.strip()

        ssh.id = id
        try:
            # As on EC2, sshd answers a moment before it lets users in.
            until(lambda: attempt("true").returncode == 0, 180)
            yield ssh
        finally:
            ec2.terminate_instances(InstanceIds=[id])
            until(lambda: described("terminated"))
            ec2.delete_key_pair(KeyName=name)
            ec2.delete_security_group(GroupId=group)

    def wandb_runs(self):
        """Every offline run, oldest first."""
        return [self._read_wandb_run(folder) for folder in self._wandb_folders()]

    def last_wandb_run(self, holding=None):
        """The newest offline run, or the newest whose build log holds some words."""
        folders = self._wandb_folders()
        if holding:
            logs = [log for folder in folders for log in folder.glob("files/build.log")]
            folders = [log.parent.parent for log in logs if holding in log.read_text()]
        return self._read_wandb_run(folders[-1])

    def _wandb_folders(self):
        return sorted((self.state / "wandb").glob("offline-run-*"), key=lambda path: path.stat().st_mtime)

    def _read_wandb_run(self, folder):
        """With W&B's own tool."""
        argv = [BIN / "wandb", "leet", "inspect", "--json", folder]
        lines = subprocess.run(argv, env=self.env, capture_output=True, text=True, check=True).stdout
        return WandbRun(folder, [json.loads(line) for line in lines.splitlines()])


class WandbRun:
    def __init__(self, folder, records):
        self.folder, self.records = folder, records

    def of(self, kind):
        return [record[kind] for record in self.records if record["type"] == kind]

    @property
    def config(self):
        return self.of("run")[0]["config"]["update"]

    @property
    def summary(self):
        return {key: value for record in self.of("summary") for key, value in record.get("update", {}).items()}
