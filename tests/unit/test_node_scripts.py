"""The scripts that run on a cluster's nodes, in real bash behind an SSH server in this process."""

import stat
from dataclasses import replace

import pytest

from bakery.cluster import wiring
from bakery.cluster.cluster import Cluster
from bakery.cluster.model import ClusterState
from bakery.core import times
from bakery.core.errors import BadInput, BakeryError
from tests.unit.ssh_server import fleet, server

__all__ = ["fleet", "server"]

AWKWARD = 'it\'s "$(id)" `id` \\ {{x}}\nü'


@pytest.fixture
def cluster(server, fleet, tmp_path):
    nodes = (server.node(0), server.node(1))
    return Cluster(None, ClusterState("a.b", "ada", nodes, tmp_path / "here", times.iso(), size=2), fleet)


@pytest.fixture
def home(server, cluster):
    """The home folder of rank 1, whose user has SSH settings already."""
    folder = server.home(cluster.nodes[1])
    (folder / ".ssh").mkdir()
    (folder / ".ssh/config").write_text("User theirs\n")
    (folder / ".ssh/authorized_keys").write_text("their key without a line end")
    return folder


def outputs(outcomes):
    return [outcome.stdout for outcome in outcomes]


def test_a_command_knows_its_place_in_the_cluster(cluster):
    outcomes = cluster.exec("echo $RANK $WORLD_SIZE $MASTER_ADDR $MASTER_PORT $GROUP")
    assert outputs(outcomes) == ["0 2 10.0.0.1 29500 worker\n", "1 2 10.0.0.1 29500 worker\n"]


def test_several_words_stay_apart(cluster):
    assert outputs(cluster.exec(["printf", "<%s>", "a b", AWKWARD], on=0)) == [f"<a b><{AWKWARD}>"]


def test_a_variables_value_stays_text(cluster):
    assert outputs(cluster.exec('printf %s "$NOTE"', variables={"NOTE": AWKWARD}, on=0)) == [AWKWARD]


def test_a_variables_name_must_be_one(cluster):
    with pytest.raises(BadInput, match="'A;B' cannot name a variable"):
        cluster.exec("true", variables={"A;B": ""})


def test_a_failure_names_only_the_node_that_failed(cluster):
    with pytest.raises(BakeryError, match=r"^The command failed: rank 1 \(i-1\) exited 7\.$"):
        cluster.exec("exit $((RANK * 7))")


@pytest.mark.parametrize(("env", "output"), [("pytorch", "ran\n"), ("missing", "")])
def test_a_command_runs_only_if_its_env_can_be_activated(cluster, tmp_path, env, output):
    (tmp_path / "activate").write_text('[ "$1" = pytorch ]')
    outcomes = cluster.exec("echo ran", env=env, variables={"PATH": str(tmp_path)}, on=0, check=False)
    assert outputs(outcomes) == [output]


def test_a_detached_job_is_followed_to_its_end(cluster):
    job = cluster.detach(["printf", "%s", AWKWARD], on=0)
    assert outputs(cluster.logs(job, follow=True)) == [AWKWARD, ""]


def test_following_a_job_fails_as_the_job_did(cluster):
    cluster.detach("exit $((RANK * 7))")
    with pytest.raises(BakeryError, match=r"The job failed: rank 1 \(i-1\) exited 7"):
        cluster.logs(follow=True)


def test_a_job_that_no_node_has_is_an_error(cluster):
    with pytest.raises(BakeryError, match=r"has no job \$\(id\)"):
        cluster.logs("$(id)")


def test_wiring_gives_a_node_a_host_file_with_its_own_name(cluster, home):
    wiring.install_key(cluster.fleet, cluster.found)
    [name] = outputs(cluster.exec("hostname", on=1))
    assert (home / "hostfile").read_text() == f"10.0.0.1 slots=1\n{name.strip()} slots=1\n"


def test_wiring_keeps_the_key_private(cluster, home):
    wiring.install_key(cluster.fleet, cluster.found)
    assert stat.S_IMODE((home / ".bakery/a.b/key").stat().st_mode) == 0o600


def test_wiring_again_leaves_one_key_beside_the_users_own(cluster, home):
    wiring.install_key(cluster.fleet, cluster.found)
    wiring.install_key(cluster.fleet, cluster.found)
    theirs, ours = (home / ".ssh/authorized_keys").read_text().splitlines()
    assert theirs == "their key without a line end"
    assert ours.startswith("ssh-ed25519 ")


def test_wiring_uses_the_key_only_between_the_nodes_and_keeps_the_users_settings(cluster, home):
    wiring.install_key(cluster.fleet, cluster.found)
    [to_a_node] = outputs(cluster.exec("ssh -G -F .ssh/config 10.0.0.1", on=1))
    [elsewhere] = outputs(cluster.exec("ssh -G -F .ssh/config 192.0.2.1", on=1))
    assert ".bakery/a.b/key" in to_a_node
    assert ".bakery" not in elsewhere
    assert "user theirs" in elsewhere


def test_ending_adopted_hosts_leaves_their_settings_as_they_were(cluster, home):
    wiring.install_key(cluster.fleet, cluster.found)
    cluster.down()
    assert (home / ".ssh/config").read_text() == "User theirs\n"
    assert (home / ".ssh/authorized_keys").read_text() == "their key without a line end\n"
    assert not (home / ".bakery/a.b").exists()


def test_ending_adopted_hosts_spares_a_cluster_with_a_similar_name(cluster, home):
    wiring.install_key(cluster.fleet, replace(cluster.found, name="axb"))
    cluster.down()
    assert "bakery-cluster-axb" in (home / ".ssh/authorized_keys").read_text()


@pytest.fixture
def wired(cluster):
    wiring.install_key(cluster.fleet, cluster.found)
    return cluster


def test_a_setup_script_runs_by_its_own_first_line(wired):
    wiring.run_setup(wired.fleet, wired.found, "#!/bin/sh\nfalse\necho $RANK >done")
    assert outputs(wired.exec("cat done")) == ["0\n", "1\n"]


def test_a_setup_script_without_one_stops_at_an_error(wired):
    with pytest.raises(BakeryError, match="no such package"):
        wiring.run_setup(wired.fleet, wired.found, "echo no such package; false; true")
