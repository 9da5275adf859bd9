#!/bin/sh
# Keeps the deadline on disk, for a boot at which cloud-init does not run. This follows deadline.sh in one script.
# Inputs: that script's $first, cloud-init's $INSTANCE_ID, and the placeholder below for a number of seconds.
: "${first:?}"
grace=@GRACE@
kept=/var/lib/bakery-limit
units=/etc/systemd/system
mkdir -p $kept $units/sysinit.target.wants

# Neither a full disk nor a power cut may leave half a file.
put() {
    cat >"$1.new" && sync "$1.new" && mv "$1.new" "$1"
}

# The disk may become an image, so the instance is known by what lies outside it: the id that the local cloud lends,
# the id in a Nitro instance's firmware, or else the UUID of a Xen instance.
put $kept/identify <<'END'
grep -showE 'i-[0-9a-f]{8,}' /run/local-cloud/seed/meta-data /sys/class/dmi/id/board_asset_tag | head -n 1 | grep . ||
    cat /sys/class/dmi/id/product_uuid
END

put $kept/loop </run/bakery-deadline
# A stopped node cannot be told of its new limit, so `cluster start` gets some time to log in and do that.
put $kept/unit <<END
[Unit]
DefaultDependencies=no
IgnoreOnIsolate=yes
[Service]
ExecStart=/bin/sh -c 'sleep $grace; exec sh /run/bakery-deadline $first /var/lib/bakery-deadline-$INSTANCE_ID'
Restart=always
END
sh $kept/identify | put $kept/instance

# The loop is under /run already if cloud-init has run, or after a soft reboot, which stops it all the same.
put $kept/restore <<END
[ ! -e /run/bakery-deadline ] || exec systemctl start --no-block bakery-deadline.service
if [ -s $kept/instance ] && [ "\$(sh $kept/identify)" = "\$(cat $kept/instance)" ]; then
    cp $kept/loop /run/bakery-deadline
    cp $kept/unit /run/systemd/system/bakery-deadline.service
    systemctl start --no-block bakery-deadline.service
else
    rm -rf $kept /var/lib/bakery-deadline-* $units/bakery-limit.service $units/*.wants/bakery-limit.service
fi
END

# It comes after cloud-init, whose user data may hold a newer limit, and after sshd, from which the grace counts.
# It needs neither to succeed.
put $units/bakery-limit.service <<END
[Unit]
DefaultDependencies=no
After=local-fs.target cloud-init.service cloud-init-network.service ssh.service sshd.service
[Service]
ExecStart=/bin/sh $kept/restore
END
ln -sf ../bakery-limit.service $units/sysinit.target.wants/
sync $kept $units $units/sysinit.target.wants
