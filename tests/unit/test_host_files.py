"""`cluster adopt` reads the host files that teams have."""

import pytest

from bakery.cluster import adoption, formats
from bakery.core import settings
from bakery.core.errors import BadInput


def adopt(project, text, private=None, gpus=None, name="lab"):
    """The cluster as a later command finds it."""
    hosts = project.write("hostfile", text)
    among_themselves = project.write("private", private) if private else ()
    chosen = settings.load()
    adoption.remember(*adoption.describe_hosts(chosen, name, hosts, among_themselves, "ubuntu", None, 22, gpus))
    return adoption.find(chosen, name)


def gpus_of(cluster):
    return [(node.id, node.gpus) for node in cluster.nodes]


@pytest.mark.parametrize(
    "text",
    [
        "# two GPU nodes\na slots=8\nb slots=8\n",
        "a slots=8 max_slots=8\nb max-slots=16 slots=8",
        "A\tSlots = 8  # first\n\nb slots= 8\n",
        "a:8\nb:8\n",
        "a:8,b:8",
        "a max_slots=8\nb max-slots=8",
        "a\n" * 8 + "b\n" * 8,
        "a\nb\n" * 8,
    ],
)
def test_slots_are_the_hosts_gpus(project, text):
    assert gpus_of(adopt(project, text)) == [("a", 8), ("b", 8)]


def test_hosts_may_differ_and_one_without_slots_is_named(project, caplog):
    assert gpus_of(adopt(project, "a slots=8\nb slots=4\nc\n")) == [("a", 8), ("b", 4), ("c", 0)]
    assert "count as having no GPU: c." in caplog.text


@pytest.mark.parametrize("text", ["a\nb\na\n", "a\n\na\n", "a slots=1\nb slots=1\na slots=1\nb slots=1\n"])
def test_a_repeat_that_may_be_a_slip_is_refused(project, text):
    with pytest.raises(BadInput, match="hostfile:3: a is also on line 1"):
        adopt(project, text)


def test_plain_addresses_have_no_gpus(project):
    assert gpus_of(adopt(project, "a b")) == [("a", 0), ("b", 0)]


@pytest.mark.parametrize("gpus", [0, 2])
def test_given_gpus_outweigh_slots(project, gpus):
    assert gpus_of(adopt(project, "a slots=96\nb slots=48", gpus=gpus)) == [("a", gpus), ("b", gpus)]


def test_the_private_file_may_be_the_one_with_slots(project):
    cluster = adopt(project, "a b", private="10.0.0.1 slots=8\n10.0.0.2 slots=4")
    assert [(node.private, node.gpus) for node in cluster.nodes] == [("10.0.0.1", 8), ("10.0.0.2", 4)]


def test_the_host_file_that_bakery_writes_is_read_back(project):
    written = formats.render(adopt(project, "a slots=8\nb slots=4"), "mpi")
    assert gpus_of(adopt(project, written, name="again")) == [("a", 8), ("b", 4)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("slots=8", "follows no host"),
        ("b slots=eight", "'eight' is not a number of slots"),
        ("b slots=", "is not a number of slots"),
        ("b:8 slots=4", "the slots of b are given twice"),
        ("gpu-[1-4,7]", "a range of hosts"),
        ("b 8", "'8' is not a host name"),
        ("b port=2222", "cannot honour 'port=2222'"),
        ("b:22", "may be a port"),
        ("ubuntu@b slots=8", "names a user"),
        ("a slots=4", "also on line 1"),
        ("-oProxyCommand slots=1", "not a host name"),
    ],
)
def test_a_line_that_cannot_be_followed_is_named(project, line, words):
    with pytest.raises(BadInput, match=f"hostfile:2: .*{words}"):
        adopt(project, f"a slots=8\n{line}\n")
