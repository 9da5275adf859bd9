#!/bin/bash
# Can this node's GPUs be used? Exits 0 if so, 75 if not yet and 1 if never, with the reason on its last line.
# This only looks, and starts nothing: starting the fabric manager by hand races systemd's own start.
#   nvswitch   true if the node runs a fabric manager
#   registers  true if each GPU registers with the fabric
#   local      true on the local cloud
: "${nvswitch:?}" "${registers:?}" "${local:?}"

unit=nvidia-fabricmanager.service

not_yet() { echo "$1" && exit 75; }

never() { echo "$1" && exit 1; }

unit_property() { systemctl show --property="$1" $unit | cut -d= -f2-; }

# An image without a driver has nothing to wait for, and a local instance has no GPUs behind its driver.
has_gpus_and_driver() {
    command -v nvidia-smi >/dev/null || return 1
    [ "$local" = false ] || nvidia-smi -L >/dev/null 2>&1
}

if [ "$nvswitch" = true ] && systemctl is-enabled --quiet $unit 2>/dev/null; then
    # The job first: the other way round, a start that ends between the two would look like one that never began.
    job=$(unit_property Job)
    state=$(unit_property ActiveState)
    if [ "$state" != active ]; then
        if [ "$state" = activating ] || [[ $job == [1-9]* ]]; then
            not_yet "the fabric manager is still starting"
        fi
        has_gpus_and_driver || exit 0
        sudo -n journalctl --unit=$unit --lines=15 --no-pager >&2
        [ "$state" != failed ] || never "the fabric manager has failed"
        not_yet "the fabric manager is $state"
    fi
fi

has_gpus_and_driver || exit 0
report=$(nvidia-smi -q 2>&1) || not_yet "nvidia-smi fails: $(grep -m1 . <<<"$report")"

if [ "$registers" = true ]; then
    # Each GPU has a section `Fabric`, with `State` and then `Status`. This gives one line of both for each.
    fabrics=$(awk -F' *: *' '
        /^ *Fabric *$/ { inside = 1 }
        inside && $1 ~ /^ *State$/ { state = $2 }
        inside && $1 ~ /^ *Status$/ { print state ", " $2; inside = 0 }' <<<"$report")
    [ -n "$fabrics" ] || not_yet "nvidia-smi shows no fabric"
    if unregistered=$(grep -m1 -vx 'Completed, Success' <<<"$fabrics"); then
        not_yet "a GPU's fabric state is $unregistered"
    fi
fi

# Amazon Linux 2 may have only Python 2. No wait brings a missing libcuda, which the image's checks report.
python=$(command -v python3 || command -v python2) || exit 0
error=$("$python" -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuInit(0))') || exit 0
[ "$error" = 0 ] || not_yet "CUDA does not start, with error $error"
