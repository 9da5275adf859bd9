import json
import os
import re
import signal
import subprocess
import sys
import time
from datetime import datetime

import pytest

from tests import clock
from tests.project import BIN, ROOT, until
from tests.proxy import Proxy


def up(lab, name, *options, nodes=2, **how):
    return lab.json("cluster", "up", name, "--image", "mpi", "--nodes", nodes, *options, **how)


def run(lab, name, command, *options):
    return sorted(lab.run("cluster", "exec", name, *options, "--", command).stdout.splitlines())


@pytest.fixture(scope="module")
def pair(lab):
    lab.write("user-data", "#cloud-config\nbootcmd: [echo]\nruncmd: ['sleep 2; echo données > /etc/from-user-data']\n")
    lab.write("setup", "echo $RANK $(cat /etc/from-user-data) > from-setup")
    yield up(lab, "pair", "--user-data", "user-data", "--setup", "setup", "--warm")
    lab.run("cluster", "down", "pair", "--yes")
    assert lab.leftovers() == []


def test_ready_means_user_data_setup_and_ssh_between_nodes(lab, pair):
    head, other = (node["private_address"] for node in pair["nodes"])
    assert run(lab, "pair", "cat from-setup") == ["[0] 0 données", "[1] 1 données"]
    assert run(lab, "pair", "echo $RANK $WORLD_SIZE $MASTER_ADDR $MASTER_PORT") == [
        f"[{rank}] {rank} 2 {head} 29500" for rank in (0, 1)
    ]
    assert run(lab, "pair", f"ssh {other} cat from-setup", "--on", "0") == ["[0] 1 données"]
    assert len(set(run(lab, "pair", "mpirun --hostfile hostfile hostname", "--on", "0"))) == 2


def test_find_names_the_nodes_that_run_a_package_by_its_source(lab, pair):
    installed = lab.run("cluster", "exec", "pair", "--on", "0", "--", "dpkg-query -W libc6").stdout.split()[-1]
    [row] = [row for row in lab.json("find", f"glibc<={installed}", "--recipe", "mpi") if row["package"] == "libc6"]
    assert (row["installed"], row["running"]) == (installed, True)
    assert {each["id"] for each in row["instances"]} >= {node["id"] for node in pair["nodes"]}


def test_the_group_is_open_to_itself_both_ways_and_to_the_caller(lab, pair):
    [group] = [g for g in lab.client().describe_security_groups()["SecurityGroups"] if "pair" in g["GroupName"]]
    for rules in (group["IpPermissions"], group["IpPermissionsEgress"]):
        assert {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group["GroupId"]}]} in rules
    assert [cidr for rule in group["IpPermissions"] for cidr in rule.get("IpRanges", [])] == [
        {"CidrIp": "127.0.0.1/32"}
    ]


def test_exec_names_the_node_that_failed_and_keeps_words_apart(lab, pair):
    error = lab.run("cluster", "exec", "pair", "--", "sh", "-c", "exit $((RANK * 7))", code=1).stderr
    assert f"rank 1 ({pair['nodes'][1]['id']}) exited 7" in error and "rank 0" not in error


def test_ctrl_c_stops_the_command_on_the_nodes(lab, pair):
    command = lab.start("cluster", "exec", "pair", "--", "echo started; sleep 987")
    command.stdout.readline()
    command.send_signal(signal.SIGINT)
    lab.finish(command, code=130)
    until(lambda: run(lab, "pair", "pgrep -c -f 'sleep 98[7]' || true") == ["[0] 0", "[1] 0"])


def test_a_detached_job_can_be_followed_to_its_end(lab, pair):
    lab.run("cluster", "exec", "pair", "--detach", "--", "echo begun; sleep 3; echo ended; exit $RANK")
    followed = lab.run("cluster", "logs", "pair", "--follow", code=1)
    assert sorted(followed.stdout.splitlines()) == ["[0] begun", "[0] ended", "[1] begun", "[1] ended"]
    assert "rank 1" in followed.stderr


@pytest.mark.parametrize("tool", ["rsync", "tar"])
def test_push_and_pull_with_spaces_and_excludes(lab, pair, tool):
    lab.write("my src/a b.txt", "one")
    lab.write("my src/big.ckpt", "no")
    run(lab, "pair", "sudo mv /usr/bin/rsync /usr/bin/off" if tool == "tar" else "true")
    lab.run("cluster", "push", "pair", "my src", f"~/{tool} $(x)", "--exclude", "*.ckpt")
    lab.run("cluster", "push", "pair", "my src/a b.txt", f"~/{tool} $(x)/c d.txt")
    run(lab, "pair", f"echo $RANK >> '{tool} $(x)/a b.txt'; sudo mv /usr/bin/off /usr/bin/rsync; true")
    lab.run("cluster", "pull", "pair", f"~/{tool} $(x)/*", f"{tool} out")
    pulled = {
        str(path.relative_to(lab.dir / f"{tool} out")): path.read_text() for path in lab.dir.glob(f"{tool} out/*/*")
    }
    assert pulled == {
        "rank-0/a b.txt": "one0\n",
        "rank-1/a b.txt": "one1\n",
        "rank-0/c d.txt": "one",
        "rank-1/c d.txt": "one",
    }


def test_ssh_by_fragment_and_the_config_formats_work_with_their_tools(lab, pair):
    assert lab.run("cluster", "ssh", "ai", "--on", "1", "--", "whoami").stdout == "admin\n"
    lab.run("cluster", "config", "pair", "--format", "ssh", "--out", "ssh_config")
    assert subprocess.check_output(["ssh", "-F", lab.dir / "ssh_config", "pair-1", "cat from-setup"]).startswith(b"1")
    lab.run("cluster", "config", "pair", "--format", "ansible", "--out", "hosts.ini")
    ping = [BIN / "ansible", "-i", "hosts.ini", "worker", "-m", "raw", "-a", "true"]
    assert (
        subprocess.check_output(ping, cwd=lab.dir, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE).count(b"rc=0") == 2
    )
    server = lab.json("cluster", "config", "pair", "--format", "deeppool")["serverList"][1]
    assert server["addr"] == pair["nodes"][1]["private_address"]
    assert server["deviceList"] == [{"port": 11140, "device": 0}]


def test_the_same_name_is_the_same_cluster_and_only_its_owners(lab, pair):
    assert [node["id"] for node in up(lab, "pair")["nodes"]] == [node["id"] for node in pair["nodes"]]
    assert "exists, with 2 nodes" in lab.run("cluster", "up", "pair", "--image", "mpi", "--nodes", "3", code=2).stderr
    assert "--owner" in lab.run("cluster", "down", "pair", "--yes", code=2, env={"BAKERY_OWNER": "other"}).stderr
    assert "--yes" in lab.run("cluster", "down", "pair", code=2).stderr
    [listed] = lab.json("cluster", "ls", env={"BAKERY_OWNER": "other"})
    assert listed["state"] == "running"
    assert listed["image"] == pair["image"]
    assert 0 < listed["seconds_left"] <= 4 * 3600


def test_adopted_hosts_work_and_are_never_terminated(lab, pair):
    [now] = lab.json("cluster", "ls")  # a stop changes the public addresses
    lab.write("public.txt", " ".join(node["address"] for node in now["nodes"]))
    lab.write("private.txt", "\n".join(node["private_address"] for node in pair["nodes"]))
    [key] = lab.state.glob("leases/*/login.key")
    login = ("--user", "admin", "--key", key, "--port", lab.variables()["BAKERY_SSH_PORT"])
    no_cloud = {"BAKERY_LOCAL": "0"}
    lab.run("cluster", "adopt", "ours", "--hosts", "public.txt", "--private", "private.txt", *login, env=no_cloud)
    mpirun = "mpirun --hostfile .bakery/ours/hostfile hostname"
    assert len(lab.run("cluster", "exec", "ours", "--on", "0", "--", mpirun, env=no_cloud).stdout.splitlines()) == 2
    lab.run("cluster", "stop", "ours", "--yes", code=2)
    lab.run("cluster", "down", "ours", "--yes", env=no_cloud)
    assert run(lab, "pair", "cat .ssh/* | grep -c cluster-ours || true") == ["[0] 0", "[1] 0"]


def test_stop_and_start_keep_the_disks(lab, pair):
    stopped = lab.json("cluster", "stop", "pair", "--yes")
    assert stopped["state"] == "stopped"
    assert stopped["seconds_left"] is None
    before = int(time.time())
    expires = datetime.fromisoformat(up(lab, "pair", "--ttl", "1h")["expires"]).timestamp()
    assert before + 3600 <= expires <= time.time() + 3600
    assert len(run(lab, "pair", "cat from-setup >&2; mpirun --hostfile hostfile hostname", "--on", "0")) == 2


def test_a_host_key_other_than_the_known_one_is_refused(lab, pair):
    [known_hosts] = lab.state.glob("leases/*/known_hosts")
    original = known_hosts.read_text()
    (first, first_key), (second, second_key) = (line.split(" ", 1) for line in original.splitlines())
    known_hosts.write_text(f"{first} {second_key}\n{second} {first_key}\n")
    try:
        assert "host key" in lab.run("cluster", "exec", "pair", "--", "true", code=1).stderr
    finally:
        known_hosts.write_text(original)


@pytest.mark.slow
def test_groups_with_several_interfaces_get_addresses_and_a_killed_node_cannot_hang_exec(lab):
    before = lab.leftovers()
    cluster = up(lab, "mixed", "--instance-type", "p4d.24xlarge", "--group", "ps=1:c5n.9xlarge", "--spot", nodes=1)
    [address] = lab.client().describe_addresses()["Addresses"]
    assert [(node["group"], node["address"] == address["PublicIp"]) for node in cluster["nodes"]] == [
        ("worker", True),
        ("ps", False),
    ]
    assert json.loads(run(lab, "mixed", "echo $TF_CONFIG", "--on", "ps")[0][4:])["task"] == {"type": "ps", "index": 0}
    assert "spot" in lab.run("cluster", "stop", "mixed", "--yes", code=2).stderr
    command = lab.start("cluster", "exec", "mixed", "--", "echo started; sleep infinity")
    command.stdout.readline(), command.stdout.readline()
    lab.client().terminate_instances(InstanceIds=[cluster["nodes"][1]["id"]])
    assert re.search(r"rank 1 \(i-\w+\) lost its connection", lab.finish(command, code=1).stderr)
    lab.run("cluster", "down", "mixed", "--yes")
    assert lab.leftovers() == before


def test_a_time_limit_that_was_extended_expires_and_down_frees_the_rest(lab):
    before = lab.leftovers()
    cluster = up(lab, "brief", "--ttl", "1h", nodes=1)
    first = datetime.fromisoformat(cluster["expires"]).timestamp()
    extended = datetime.fromisoformat(lab.json("cluster", "extend", "brief", "1h")["expires"]).timestamp()
    assert extended == first + 3600
    assert run(lab, "brief", f"{clock.set_to(extended - 1)}; {clock.READ_TWICE}; echo alive") == ["[0] alive"]
    lab.run("cluster", "exec", "brief", "--", clock.set_to(extended), code=None)
    until(lambda: cluster["nodes"][0]["id"] in [instance["InstanceId"] for instance in lab.instances(["terminated"])])
    lab.run("cluster", "down", "brief", "--yes")
    assert lab.leftovers() == before


@pytest.mark.slow
def test_without_capacity_it_tries_every_zone_then_exits_3_with_nothing_left(lab):
    before = lab.leftovers()

    def no_second_group(call):
        short = call.action == "RunInstances" and call.form["InstanceType"] == "c5n.18xlarge"
        return call.error("InsufficientInstanceCapacity") if short else None

    with Proxy(lab, no_second_group) as proxy:
        command = ("cluster", "up", "none", "--image", "mpi", "--nodes", "1", "--group", "ps=1:c5n.18xlarge")
        error = lab.run(*command, code=3, env=proxy.env).stderr
    assert len(re.findall(r"us-east-1\w: InsufficientInstanceCapacity", error)) > 2
    assert lab.leftovers() == before


def test_what_cannot_work_is_refused_before_a_launch(lab):
    launched, command = len(lab.instances()), ("cluster", "up", "no", "--image", "mpi", "--nodes", "6")
    assert "not a zone of us-east-1" in lab.run(*command, "--zone", "us-west-2a", code=2).stderr
    assert "Elastic IPs" in lab.run(*command, "--instance-type", "p5.48xlarge", code=3).stderr
    ec2 = lab.client()
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    closed = {"BAKERY_SUBNET": ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]}
    assert "NAT route" in lab.run(*command, code=2, env=closed | {"BAKERY_SSH": "private"}).stderr
    assert len(lab.instances()) == launched


def test_a_dry_run_shows_the_request_with_the_types_efa_devices(lab):
    request = up(lab, "dry", "--instance-type", "p4d.24xlarge", "--dry-run", "--spot", "--max-price", "9.5", nodes=3)
    assert [interface["InterfaceType"] for interface in request["NetworkInterfaces"]] == ["interface"] + [
        "efa-only"
    ] * 4
    assert request["MinCount"] == request["MaxCount"] == 3
    assert request["InstanceMarketOptions"]["SpotOptions"]["MaxPrice"] == "9.5"


def with_reservation(lab, **fields):
    fields |= {"state": "active", "instanceType": "p5.48xlarge", "availabilityZone": "us-east-1b"}
    item = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    reply = f"<R><capacityReservationSet><item>{item}</item></capacityReservationSet></R>"

    def answer(call):
        if call.action == "RunInstances":
            return call.error("ReservationCapacityExceeded")
        return (200, reply) if call.action == "DescribeCapacityReservations" else None

    return Proxy(lab, answer)


def test_a_capacity_block_gives_type_and_zone_and_takes_no_placement_group(lab):
    with with_reservation(lab, reservationType="capacity-block") as proxy:
        request = up(lab, "dry", "--capacity-reservation", "cr-1", "--dry-run", env=proxy.env)
    [subnet] = lab.client().describe_subnets(SubnetIds=[request["NetworkInterfaces"][0]["SubnetId"]])["Subnets"]
    assert request["InstanceType"] == "p5.48xlarge"
    assert subnet["AvailabilityZone"] == "us-east-1b"
    assert request["InstanceMarketOptions"] == {"MarketType": "capacity-block"} and "Placement" not in request


@pytest.mark.slow
def test_a_reservations_placement_group_is_named_and_neither_made_nor_deleted(lab):
    command = ("cluster", "up", "reserved", "--image", "mpi", "--nodes", "1", "--capacity-reservation", "cr-1")
    with with_reservation(lab, placementGroupArn="arn:aws:ec2:us-east-1:123456789012:placement-group/rack") as proxy:
        lab.run(*command, code=3, env=proxy.env)
    assert [call.form["Placement.GroupName"] for call in proxy.calls if call.action == "RunInstances"] == ["rack"]
    assert proxy.count("CreatePlacementGroup") == proxy.count("DeletePlacementGroup") == 0


@pytest.mark.slow
def test_no_node_is_launched_if_another_job_takes_the_last_address(lab):
    before = lab.leftovers()

    def one_address(call):
        is_second = call.action == "AllocateAddress" and proxy.count(call.action) > 1
        return call.error("AddressLimitExceeded") if is_second else None

    command = ("cluster", "up", "late", "--image", "mpi", "--nodes", "2", "--instance-type", "p4d.24xlarge")
    with Proxy(lab, one_address) as proxy:
        assert "Elastic IPs" in lab.run(*command, code=3, env=proxy.env).stderr
    assert proxy.count("RunInstances") == 0
    assert lab.leftovers() == before


@pytest.mark.slow
def test_the_launcher_in_the_docs_runs_in_a_region_without_a_default_vpc(lab):
    lab.run("publish", "mpi", "--to-region", "us-west-1")
    ec2 = lab.client(region="us-west-1")
    for subnet in ec2.describe_subnets()["Subnets"]:
        ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)[1]
    assert len(script.splitlines()) <= 15
    lab.write("src/train.py", "")
    env = lab.env | {"BAKERY_REGION": "us-west-1"}
    output = subprocess.check_output([sys.executable, "-c", script, "mpi"], cwd=lab.dir, env=env, text=True)
    assert "1 of 2" in output and (lab.dir / "results/rank-1/rank.log").read_text() == "1 of 2\n"
    assert lab.json("cluster", "ls", "--region", "us-west-1") == []
    assert "10.77.0.0/16" in [vpc["CidrBlock"] for vpc in ec2.describe_vpcs()["Vpcs"]]


def test_a_with_block_terminates_on_sigterm_and_a_failing_setup_leaves_nothing(lab):
    before = lab.leftovers()
    script = (
        "import bakery, time\nwith bakery.Cluster.launch(image='mpi', nodes=1):\n print(flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=lab.dir, env=lab.env, stdout=-1, stderr=-1) as program:
        program.stdout.readline()
        os.kill(program.pid, signal.SIGTERM)
    assert lab.leftovers() == before
    lab.write("bad", "echo no such package; false")
    assert (
        "no such package"
        in lab.run("cluster", "up", "x", "--image", "mpi", "--nodes", "1", "--setup", "bad", code=1).stderr
    )
    assert lab.leftovers() == before
