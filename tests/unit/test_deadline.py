"""The user data that makes an instance end itself."""

import email
import os
import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

from bakery.aws import deadline
from bakery.core.errors import BadInput
from tests.project import ROOT

WIPE = ROOT / "ansible/roles/cleanup/files/wipe.sh"
NOON, EVENING = "2030-01-01T12:00:00Z", "2030-01-01T18:00:00Z"
NOON_SECONDS = int(datetime(2030, 1, 1, 12, tzinfo=UTC).timestamp())
# The forms are those of "Detect whether a host is an EC2 instance" in the EC2 User Guide.
NITRO = {"board_asset_tag": "i-0af01c0123456789a\n", "product_uuid": "ec2e1916-9099-7caf-fd21-012345abcdef\n"}
XEN = NITRO | {"board_asset_tag": ""}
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
        for folder in ("bin", "run/systemd/system", "var/lib", "sys/class/dmi/id"):
            (root / folder).mkdir(parents=True)
        self._program("systemctl", 'echo "$@"')
        self._program("sudo", 'exec "$@"')
        self._program("sync", "")
        # The loop's first round is its last.
        self._program("sleep", f'if [ "$1" = 2 ]; then kill $PPID; else echo "$1" >{root}/grace; fi')
        self.env = os.environ | {"PATH": f"{root}/bin:{os.environ['PATH']}", "INSTANCE_ID": "i-1"}
        self.has_firmware(**NITRO)

    def _program(self, name, text):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.root / "bin" / name).chmod(0o755)

    def has_firmware(self, board_asset_tag, product_uuid):
        (self.root / "sys/class/dmi/id/board_asset_tag").write_text(board_asset_tag)
        (self.root / "sys/class/dmi/id/product_uuid").write_text(product_uuid)

    def run(self, script):
        here = re.sub(r"/(run|var/lib|etc|sys)/", rf"{self.root}\g<0>", script)
        return subprocess.check_output(["sh", "-c", here], env=self.env, text=True)

    def _start(self, unit):
        command = shlex.split(unit.read_text().partition("ExecStart=")[2].splitlines()[0])
        return subprocess.run(command, env=self.env, capture_output=True, text=True).stdout

    def reboot(self, user_data=None):
        """Without user data, cloud-init does not run."""
        shutil.rmtree(self.root / "run")
        (self.root / "run/systemd/system").mkdir(parents=True)
        if user_data:
            self.run(user_data)
        for unit in self.root.glob("etc/systemd/system/sysinit.target.wants/*"):
            self._start(unit)

    def powers_off_at(self, seconds):
        self._program("date", f"echo {seconds}")
        unit = self.root / "run/systemd/system/bakery-deadline.service"
        is_off = unit.exists() and self._start(unit) == "poweroff\n"
        (self.root / "bin/date").unlink()
        return is_off

    def files_on_disk(self):
        paths = [*self.root.glob("etc/**/*"), *self.root.glob("var/**/*")]
        return [path for path in paths if not path.is_dir()]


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


def boot_as_node(instance, seconds):
    """Boot at this time with the user data of a cluster's node, whose grace after a swap is 200 seconds."""
    instance._program("date", f'if [ "$1" = -d ]; then echo {NOON_SECONDS}; else echo {seconds}; fi')
    instance.reboot(deadline.combined(NOON, None, grace=100))


def test_a_new_disk_after_the_deadline_waits_once_for_a_login(tmp_path):
    node = Instance(tmp_path)
    boot_as_node(node, NOON_SECONDS + 1000)
    assert not node.powers_off_at(NOON_SECONDS + 1199)
    boot_as_node(node, NOON_SECONDS + 1100)
    assert node.powers_off_at(NOON_SECONDS + 1200)


def test_a_new_disk_long_before_the_deadline_ends_at_it(tmp_path):
    node = Instance(tmp_path)
    boot_as_node(node, NOON_SECONDS - 1000)
    assert not node.powers_off_at(NOON_SECONDS - 1)
    assert node.powers_off_at(NOON_SECONDS)


@pytest.mark.parametrize(("known", "end"), [(500, 1200), (5000, 5000)])
def test_a_disk_that_was_set_aside_waits_for_a_login_and_keeps_a_later_limit(instance, known, end):
    postpone(instance, "i-1", NOON_SECONDS + known)
    instance.run(deadline.setting_aside_command("i-1"))
    boot_as_node(instance, NOON_SECONDS + 1000)
    boot_as_node(instance, NOON_SECONDS + 1100)
    assert not instance.powers_off_at(NOON_SECONDS + end - 1)
    assert instance.powers_off_at(NOON_SECONDS + end)


@pytest.mark.parametrize("firmware", [NITRO, XEN])
def test_the_deadline_survives_reboots_without_cloud_init(instance, firmware):
    instance.has_firmware(**firmware)
    instance.run(deadline.user_data(NOON))
    instance.reboot()
    instance.reboot()
    assert not instance.powers_off_at(NOON_SECONDS - 1)
    assert instance.powers_off_at(NOON_SECONDS)


def test_a_soft_reboot_which_keeps_run_starts_the_timer_again(instance):
    assert instance.run("sh /var/lib/bakery-limit/restore") == "start --no-block bakery-deadline.service\n"


def test_user_data_that_cloud_init_ignored_is_run_once_over_ssh(tmp_path):
    instance = Instance(tmp_path)
    command = deadline.command_if_ignored(deadline.user_data(NOON))
    instance.run(command)
    assert instance.powers_off_at(NOON_SECONDS)
    assert instance.run(command) == ""


def test_a_postponement_survives_a_reboot_without_cloud_init(instance):
    postpone(instance, "i-1", NOON_SECONDS + 60)
    instance.reboot()
    assert not instance.powers_off_at(NOON_SECONDS + 59)
    assert instance.powers_off_at(NOON_SECONDS + 60)


def test_renewed_user_data_replaces_the_deadline_on_disk(instance):
    instance.reboot(deadline.user_data(EVENING))
    assert not instance.powers_off_at(NOON_SECONDS)
    instance.reboot()
    assert not instance.powers_off_at(NOON_SECONDS)


def test_a_boot_without_cloud_init_leaves_time_to_renew_the_deadline(instance):
    instance.run(deadline.user_data(NOON, grace=180))
    instance.reboot()
    assert instance.powers_off_at(NOON_SECONDS)
    assert (instance.root / "grace").read_text() == "180\n"


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (NITRO, NITRO | {"board_asset_tag": "i-0123456789abcdef0\n"}),
        (XEN, XEN | {"product_uuid": "ec2ae145-d1dc-13b2-94ed-012345abcdef\n"}),
        (XEN | {"product_uuid": ""}, XEN | {"product_uuid": ""}),
    ],
)
def test_an_instance_of_an_image_of_the_disk_has_no_deadline_and_drops_its_files(instance, first, later):
    instance.has_firmware(**first)
    instance.run(deadline.user_data(NOON))
    postpone(instance, "i-1", NOON_SECONDS + 60)
    instance.has_firmware(**later)
    instance.reboot()
    assert not instance.powers_off_at(NOON_SECONDS + 60)
    assert instance.files_on_disk() == []


def test_a_node_without_a_deadline_can_be_armed_over_ssh_for_all_later_boots(tmp_path):
    node = Instance(tmp_path)
    del node.env["INSTANCE_ID"]
    postpone(node, "i-1", NOON_SECONDS + 60)
    assert node.run(deadline.arming_command("i-1", NOON, 0)).endswith("restart bakery-deadline.service\n")
    node.reboot()
    assert not node.powers_off_at(NOON_SECONDS + 59)
    assert node.powers_off_at(NOON_SECONDS + 60)


def test_the_cleanup_role_removes_every_file_that_holds_the_deadline(instance):
    postpone(instance, "i-1", NOON_SECONDS + 60)
    [removal] = re.findall(r"^rm -rf /var/lib/bakery-limit.*\n.*", WIPE.read_text(), re.MULTILINE)
    assert instance.files_on_disk()
    instance.run(removal)
    assert instance.files_on_disk() == []


@pytest.mark.parametrize("theirs", ["#!/bin/sh\necho données\n", "Content-Type: text/x-shellscript\n\n#!/bin/sh\n"])
def test_the_users_own_is_recognised_in_stored_user_data(theirs):
    assert deadline.holds(deadline.combined(NOON, theirs), theirs)
    assert not deadline.holds(deadline.combined(NOON, theirs), f"{theirs}true\n")
    assert not deadline.holds(deadline.combined(NOON, None), theirs)


def test_packer_can_fill_in_the_deadline():
    assert deadline.user_data("@EXPIRES@").replace("@EXPIRES@", NOON) == deadline.user_data(NOON)


def test_without_the_users_own_it_is_a_plain_boothook():
    assert deadline.combined(NOON, None).startswith("#cloud-boothook\n#!/bin/sh\n")


@pytest.mark.parametrize(
    "theirs", ["#cloud-config\nruncmd: [echo données]\n", "#!/bin/sh\n--bakery-4f9c1e7a--\nFrom x"]
)
def test_the_users_own_follows_ours_unchanged(theirs):
    expected = [("text/cloud-boothook", deadline.combined(NOON, None)), ("text/plain", theirs)]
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
