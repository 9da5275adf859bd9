"""User data that makes an instance end itself."""

import email
import re
from datetime import datetime
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.mime.text import MIMEText
from pathlib import Path

from bakery.core.errors import BadInput

_HOOK = Path(__file__).with_name("deadline.sh")
_BOUNDARY = "bakery-4f9c1e7a"
_MOST_BYTES = 16384


def user_data(expires: str) -> str:
    """User data that powers an instance off at `expires`, an ISO instant.

    Launch with the shutdown behaviour `terminate`, or the instance will only stop.
    """
    # Comments and blank lines would take room from the user's own data.
    lines = [line for line in _HOOK.read_text().splitlines() if line and not line.startswith("# ")]
    return "\n".join(["#cloud-boothook", *lines, ""]).replace("@EXPIRES@", expires)


def combined(expires: str, theirs: str | None) -> str:
    """Our user data and the user's own, as parts that cloud-init runs one after the other."""
    if not theirs:
        return user_data(expires)
    # Not encoded, so that `renewed` can find the deadline.
    ours = MIMENonMultipart("text", "cloud-boothook")
    ours.set_payload(user_data(expires))
    whole = MIMEMultipart(boundary=_BOUNDARY, _subparts=[ours, _as_part(theirs)]).as_string()
    size = len(whole.encode())
    if size > _MOST_BYTES:
        cause = f"The user data comes to {size} bytes with bakery's own, and EC2 takes {_MOST_BYTES}."
        raise BadInput(cause, "Move the work to --setup, which has no limit.")
    return whole


def _as_part(theirs: str) -> Message:
    if theirs.lower().startswith(("content-type:", "mime-version:")):
        return email.message_from_string(theirs)
    if theirs.startswith("#"):
        # cloud-init takes the type of a plain part from its first line.
        return MIMEText(theirs, "plain", "utf-8")
    raise BadInput("cloud-init would ignore this user data.", "Start it with #!/bin/bash or #cloud-config.")


def renewed(text: str, expires: str) -> str:
    """An instance's user data, with another deadline."""
    return re.sub(r"(?<=first=\$\(date -d )\S+", expires, text, count=1)


def postponing_command(instance_id: str, expires: datetime) -> str:
    """The command that gives a running instance a later deadline than its user data holds."""
    return f"echo {expires.timestamp():.0f} | sudo tee /var/lib/bakery-deadline-{instance_id}"
