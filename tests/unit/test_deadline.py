"""The user data that makes an instance end itself."""

import email
import os
import shlex
import subprocess
from datetime import UTC, datetime

import pytest

from bakery.aws import deadline
from bakery.core.errors import BadInput

NOON, EVENING = "2030-01-01T12:00:00Z", "2030-01-01T18:00:00Z"
NOON_SECONDS = int(datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp())
# How the user data of a node that bakery 0.1 launched begins.
RELEASED = "#cloud-boothook\n#!/bin/sh\nfirst=$(date -d {} +%s)\ncat >/run/bakery-deadline <<EOF\nwhile :; do\n"


def parts(user_data):
    """Each part's type and text, read with the same library calls as cloud-init's UserDataProcessor."""
    leaves = [part for part in email.message_from_string(user_data).walk() if not part.is_multipart()]
    return [(part.get_content_type(), part.get_payload(decode=True).decode()) for part in leaves]


class Instance:
    """A folder in which the hook runs, with a clock that a test sets and a `systemctl` that only prints."""

    def __init__(self, root):
        self.root = root
        for folder in ("bin", "run/systemd/system", "var/lib"):
            (root / folder).mkdir(parents=True)
        self._program("systemctl", 'echo "$@"')
        self._program("sudo", 'exec "$@"')
        self._program("sleep", "kill $PPID")  # the loop's first round is its last
        self.env = os.environ | {"PATH": f"{root}/bin:{os.environ['PATH']}", "INSTANCE_ID": "i-1"}

    def _program(self, name, text):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.root / "bin" / name).chmod(0o755)

    def run(self, script):
        here = script.replace("/run/", f"{self.root}/run/").replace("/var/lib/", f"{self.root}/var/lib/")
        return subprocess.check_output(["sh", "-c", here], env=self.env, text=True)

    def powers_off_at(self, seconds):
        self._program("date", f"echo {seconds}")
        unit = (self.root / "run/systemd/system/bakery-deadline.service").read_text()
        command = shlex.split(unit.partition("ExecStart=")[2].splitlines()[0])
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout == "poweroff\n"


@pytest.fixture
def instance(tmp_path):
    booted = Instance(tmp_path)
    assert booted.run(deadline.user_data(NOON)) == "start --no-block bakery-deadline.service\n"
    return booted


def postpone(instance, instance_id, seconds):
    instance.run(deadline.postponing_command(instance_id, datetime.fromtimestamp(seconds, UTC)))


def test_an_instance_powers_off_at_its_deadline_and_not_before(instance):
    assert not instance.powers_off_at(NOON_SECONDS - 1)
    assert instance.powers_off_at(NOON_SECONDS)


def test_a_deadline_can_be_postponed(instance):
    postpone(instance, "i-1", NOON_SECONDS + 60)
    assert not instance.powers_off_at(NOON_SECONDS + 59)
    assert instance.powers_off_at(NOON_SECONDS + 60)


def test_an_old_postponement_does_not_cut_a_renewed_deadline_short(instance):
    postpone(instance, "i-1", NOON_SECONDS - 60)
    assert not instance.powers_off_at(NOON_SECONDS - 1)


def test_a_postponement_that_came_with_the_disk_of_another_instance_does_not_count(instance):
    postpone(instance, "i-other", NOON_SECONDS + 60)
    assert instance.powers_off_at(NOON_SECONDS)


def test_packer_can_fill_in_the_deadline():
    assert deadline.user_data("@EXPIRES@").replace("@EXPIRES@", NOON) == deadline.user_data(NOON)


def test_without_the_users_own_it_is_a_plain_boothook():
    assert deadline.combined(NOON, None).startswith("#cloud-boothook\n#!/bin/sh\n")


@pytest.mark.parametrize(
    "theirs", ["#cloud-config\nruncmd: [echo données]\n", "#!/bin/sh\n--bakery-4f9c1e7a--\nFrom x"]
)
def test_the_users_own_follows_ours_unchanged(theirs):
    expected = [("text/cloud-boothook", deadline.user_data(NOON)), ("text/plain", theirs)]
    assert parts(deadline.combined(NOON, theirs)) == expected


def test_the_users_own_multipart_archive_is_nested_unchanged():
    part = "Content-Type: text/x-shellscript\n\n#!/bin/sh\necho données\n"
    theirs = f'Content-Type: multipart/mixed; boundary="b"\nMIME-Version: 1.0\n\n--b\n{part}\n--b--\n'
    assert f"--bakery-4f9c1e7a\n{theirs}" in deadline.combined(NOON, theirs)


def test_user_data_that_cloud_init_would_ignore_is_refused():
    with pytest.raises(BadInput, match="would ignore"):
        deadline.combined(NOON, "echo no first line")


def test_the_largest_script_that_the_first_release_took_still_fits():
    assert len(deadline.combined(NOON, "#" * 11550)) <= 16384


def test_user_data_beyond_the_limit_of_ec2_is_refused():
    with pytest.raises(BadInput, match="EC2 takes 16384"):
        deadline.combined(NOON, "#" * 12000)


def test_renewing_changes_only_our_deadline():
    theirs = f"Content-Type: text/x-shellscript\n\n#!/bin/sh\nfirst=$(date -d {NOON} +%s)\n"
    assert deadline.renewed(deadline.combined(NOON, theirs), EVENING) == deadline.combined(EVENING, theirs)


def test_the_user_data_of_the_first_release_can_be_renewed():
    assert deadline.renewed(RELEASED.format(NOON), EVENING) == RELEASED.format(EVENING)


def test_the_first_release_can_renew_ours_since_it_finds_the_same_line():
    assert RELEASED.format(NOON).splitlines()[2] in deadline.user_data(NOON).splitlines()
