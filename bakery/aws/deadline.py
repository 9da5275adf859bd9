"""The user data and the commands that make an instance end itself."""

import email
import re
import shlex
from datetime import datetime
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.mime.text import MIMEText
from pathlib import Path

from bakery.core import times
from bakery.core.errors import BadInput

_HOOK = Path(__file__).with_name("deadline.sh")
_KEEPER = Path(__file__).with_name("keep-deadline.sh")
_NEW_DISK = Path(__file__).with_name("new-disk.sh")
_HEADER = "#cloud-boothook\n#!/bin/sh\n"
_BOUNDARY = "bakery-4f9c1e7a"
_MOST_BYTES = 16384
_DEADLINE = re.compile(r"(?<=first=\$\(date -d )\S+")


def user_data(expires: str, grace: int = 0) -> str:
    """User data that powers an instance off at `expires`, an ISO instant, whether or not cloud-init runs again.

    After a boot without cloud-init, the instance stays for at least `grace` seconds.
    Launch with the shutdown behaviour `terminate`, or the instance will only stop.
    """
    return _boothook(expires) + _commands(_KEEPER).replace("@GRACE@", str(grace))


def _boothook(expires: str) -> str:
    return _HEADER + _commands(_HOOK).replace("@EXPIRES@", expires)


def _for_a_node(expires: str, grace: int) -> str:
    """The same as `user_data`, for an instance whose disk may be swapped. A first boot is slow, so it gets longer."""
    waiting = _commands(_NEW_DISK).replace("@GRACE@", str(2 * grace))
    return _HEADER + waiting + user_data(expires, grace).removeprefix(_HEADER)


def waits_on_a_new_disk(text: str) -> bool:
    """Whether an instance with this user data gives us time to log in after a swap, although its deadline is past."""
    return "\nafter_swap=" in text


def _commands(script: Path) -> str:
    """A script without its comments, indents and blank lines, which would take room from the user's own data."""
    return "".join(f"{line.strip()}\n" for line in script.read_text().splitlines() if line and not line.startswith("#"))


def combined(expires: str, theirs: str | None, grace: int = 0) -> str:
    """Our user data and the user's own, as parts that cloud-init runs one after the other."""
    if not theirs:
        return _for_a_node(expires, grace)
    whole = _joined(_for_a_node(expires, grace), theirs)
    if len(whole.encode()) > _MOST_BYTES:
        # The launch then puts the deadline on disk at its first login.
        whole = _joined(_boothook(expires), theirs)
    size = len(whole.encode())
    if size > _MOST_BYTES:
        cause = f"The user data comes to {size} bytes with bakery's own, and EC2 takes {_MOST_BYTES}."
        raise BadInput(cause, "Move the work to --setup, which has no limit.")
    return whole


def _joined(hook: str, theirs: str) -> str:
    # Not encoded, so that `renewed` can find the deadline.
    ours = MIMENonMultipart("text", "cloud-boothook")
    ours.set_payload(hook)
    return MIMEMultipart(boundary=_BOUNDARY, _subparts=[ours, _as_part(theirs)]).as_string()


def _as_part(theirs: str) -> Message:
    if theirs.lower().startswith(("content-type:", "mime-version:")):
        return email.message_from_string(theirs)
    if theirs.startswith("#"):
        # cloud-init takes the type of a plain part from its first line.
        return MIMEText(theirs, "plain", "utf-8")
    raise BadInput("cloud-init would ignore this user data.", "Start it with #!/bin/bash or #cloud-config.")


def holds(text: str, theirs: str) -> bool:
    """Whether an instance's user data was combined from this data of the user's."""
    _, *stored = _payloads(email.message_from_string(text))
    return stored == _payloads(_as_part(theirs))


def _payloads(message: Message) -> list[object]:
    return [part.get_payload(decode=True) for part in message.walk() if not part.is_multipart()]


def of(text: str) -> datetime | None:
    """The deadline in an instance's user data, unless someone has replaced that."""
    found = _DEADLINE.search(text)
    return times.parse_instant(found[0]) if found else None


def renewed(text: str, expires: str) -> str:
    """An instance's user data, with another deadline."""
    return _DEADLINE.sub(expires, text, count=1)


def arming_command(instance_id: str, expires: str, grace: int) -> str:
    """The command that does on a running instance what its user data would. It undoes no postponement."""
    script = f"{user_data(expires, grace)}systemctl daemon-reload\nsystemctl restart bakery-deadline.service\n"
    return f"sudo env INSTANCE_ID={instance_id} sh -ec {shlex.quote(script)}"


def command_if_ignored(text: str) -> str:
    """The command that runs our user data on an instance whose image makes cloud-init ignore it."""
    return f"[ -e /run/bakery-deadline ] || sudo env INSTANCE_ID=own sh -ec {shlex.quote(text)}"


def setting_aside_command(instance_id: str) -> str:
    """The command that makes the disk's next boot wait for our login as a new disk's does, and flushes the disk."""
    return f"sudo touch /var/lib/bakery-deadline-{instance_id}.aside && sync --file-system /var/lib"


def postponing_command(instance_id: str, expires: datetime) -> str:
    """The command that gives a running instance a later deadline than its user data holds."""
    file = f"/var/lib/bakery-deadline-{instance_id}"
    # Renamed into place: if the instance read an empty file, it would go by a deadline that may have passed.
    script = f"echo {expires.timestamp():.0f} >{file}.new; sync {file}.new; mv {file}.new {file}; sync /var/lib/"
    return f"sudo sh -ec {shlex.quote(script)}"
