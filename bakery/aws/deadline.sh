#!/bin/sh
# Powers the instance off at its deadline. cloud-init runs this as a boothook: at every boot, from the instance's own
# user data. It writes only under /run; keep-deadline.sh provides for a boot without cloud-init.
# Inputs: the placeholder on the next command's line, for an ISO instant, and cloud-init's $INSTANCE_ID.
# `cluster start` renews the deadline by finding that line, and so do earlier releases: keep its form.
first=$(date -d @EXPIRES@ +%s)

# A loop, because old systemd restarts a relative timer at every reload and cannot take an absolute one in UTC.
# Its arguments are the first deadline, and the file in which `cluster extend` puts a later one.
cat >/run/bakery-deadline <<'END'
while :; do
    end=$(cat "$2" 2>/dev/null)
    [ "$end" -gt "$1" ] 2>/dev/null || end=$1
    [ "$(date +%s)" -lt "$end" ] || systemctl poweroff
    sleep 2
done
END

cat >/run/systemd/system/bakery-deadline.service <<END
[Unit]
IgnoreOnIsolate=yes
[Service]
ExecStart=/bin/sh /run/bakery-deadline $first /var/lib/bakery-deadline-$INSTANCE_ID
Restart=always
END
systemctl start --no-block bakery-deadline.service
