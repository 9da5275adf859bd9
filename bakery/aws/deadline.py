"""User data that makes an instance end itself."""

import base64
import re

from bakery.core.errors import BadInput

_BOUNDARY = "bakery-4f9c1e7a"
_LARGEST = 16384

# A boothook runs at every boot, from this instance's own user data, and writes only under /run. So the
# deadline survives a reboot and is in no snapshot. A loop, because old systemd restarts a relative timer
# at every reload and cannot take an absolute one in UTC.
_HOOK = """\
#cloud-boothook
#!/bin/sh
first=$(date -d {expires} +%s)
cat >/run/bakery-deadline <<EOF
while :; do
    end=\\$(cat {moved}$INSTANCE_ID 2>/dev/null)
    [ "\\$end" -gt $first ] 2>/dev/null || end=$first
    [ "\\$(date +%s)" -lt "\\$end" ] || systemctl poweroff
    sleep 2
done
EOF
cat >/run/systemd/system/bakery-deadline.service <<EOF
[Unit]
Description=Power off at bakery's deadline
[Service]
ExecStart=/bin/sh /run/bakery-deadline
Restart=always
EOF
systemctl start --no-block bakery-deadline.service
"""
# Followed by the instance's id, this file may hold a later deadline.
MOVED = "/var/lib/bakery-deadline-"


def user_data(expires: str) -> str:
    """`expires` is an ISO instant. Launch with the shutdown behaviour `terminate`, or the instance will only stop."""
    return _HOOK.format(expires=expires, moved=MOVED)


def combined(expires: str, theirs: str | None) -> str:
    """Ours and the user's own, as parts that cloud-init runs one after the other."""
    if not theirs:
        return user_data(expires)
    if theirs.lower().startswith(("content-type:", "mime-version:")):
        part = theirs
    elif theirs.startswith("#"):
        part = f'Content-Type: text/plain; charset="utf-8"\nContent-Transfer-Encoding: base64\n\n{_encoded(theirs)}'
    else:
        raise BadInput("cloud-init would ignore this user data.", "Start it with #!/bin/bash or #cloud-config.")
    parts = (f"Content-Type: text/cloud-boothook\n\n{user_data(expires)}", part)
    header = f'Content-Type: multipart/mixed; boundary="{_BOUNDARY}"\nMIME-Version: 1.0\n\n'
    whole = header + "".join(f"--{_BOUNDARY}\n{text}\n" for text in parts) + f"--{_BOUNDARY}--\n"
    if len(whole.encode()) > _LARGEST:
        cause = f"The user data comes to {len(whole.encode())} bytes with bakery's own, and EC2 takes {_LARGEST}."
        raise BadInput(cause, "Move the work to --setup, which has no limit.")
    return whole


def _encoded(text: str) -> str:
    return base64.encodebytes(text.encode()).decode()


def renewed(text: str, expires: str) -> str:
    """An instance's user data, with another deadline."""
    return re.sub(r"(?<=first=\$\(date -d )\S+", expires, text, count=1)
