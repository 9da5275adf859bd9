"""User data that makes an instance end itself."""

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
