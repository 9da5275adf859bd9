#!/bin/sh
# Gives bakery time to log in after a swap. This comes before deadline.sh in a cluster's user data.
# EC2 lets no running instance's user data change, and `cluster extend` writes to the disk. So a disk that is new, or
# was set aside, may know only a deadline that has passed. The login writes the true one over this.
# Inputs: cloud-init's $INSTANCE_ID, and the placeholder below for a number of seconds.
seconds=@GRACE@
later=/var/lib/bakery-deadline-$INSTANCE_ID
after_swap=$(($(date +%s) + seconds))
if [ -e "$later.aside" ]; then
    rm "$later.aside"
    [ "$(cat "$later")" -ge "$after_swap" ] || rm -f "$later"
fi
[ -e "$later" ] || echo "$after_swap" >"$later"
