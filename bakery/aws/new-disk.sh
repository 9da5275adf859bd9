#!/bin/sh
# Gives bakery time to log in to a new disk. This comes before deadline.sh in a cluster's user data.
# EC2 lets no running instance's user data change, and `cluster extend` writes to the disk. So after `cluster swap` a
# node may know only a deadline that has passed. The login writes the true one over this.
# Inputs: cloud-init's $INSTANCE_ID, and the placeholder below for a number of seconds.
later=/var/lib/bakery-deadline-$INSTANCE_ID
new_disk_grace=@GRACE@
[ -e "$later" ] || echo $(($(date +%s) + new_disk_grace)) >"$later"
