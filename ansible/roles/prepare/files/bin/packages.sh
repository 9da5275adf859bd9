#!/bin/sh
# packages install|upgrade|refresh|remove|hold NAME...: one front for apt, dnf and yum, for which Ansible has no module.
# `remove` and `hold` take patterns, and pass over what is not installed. Prints `changed` if it did something.
set -eu
bin=$(dirname "$0")
action=$1
shift

read -r tool <"$bin/../packager"

installed() {
    if [ $tool = apt ]; then
        dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null | sed -n 's/^installed //p'
    else
        rpm -qa --qf '%{NAME}\n' "$@"
    fi | sort -u
}

rpm_has() {
    for package in "$@"; do
        # Given a file, rpm describes that file and succeeds, whether it is installed or not.
        case $package in *.rpm) return 1 ;; esac
    done
    rpm -q "$@" >/dev/null
}

apt_get() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 ${retry:+"$bin/retry"} apt-get --yes --quiet \
        -o DPkg::Lock::Timeout=900 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \
        -o Dpkg::Options::=--force-unsafe-io -o Acquire::Retries=3 -o Acquire::Languages=none "$@"
}

apt_lists() {
    [ ! -e "$bin/../apt-updated" ] || return 0
    # `update` has a lock of its own, for which apt does not wait.
    timeout 900 sh -c 'while pgrep -x "apt-get|apt.systemd.dai|unattended-upgr" -a | grep -qv shutdown; do sleep 1; done'
    (retry=yes apt_get update --error-on=any)
    touch "$bin/../apt-updated"
}

if [ "$action" = refresh ]; then
    [ $tool != apt ] || apt_lists
    exit
fi

if [ "$action" = install ] || [ "$action" = upgrade ]; then
    if [ $tool = apt ]; then
        [ "$action" = upgrade ] || [ "$(installed "$@" | wc -l)" -ne $# ] || exit 0
        apt_lists
        # Only the download is worth another try.
        (retry=yes apt_get install --no-install-recommends --download-only "$@")
        apt_get install --no-install-recommends "$@"
    else
        if rpm_has "$@"; then
            exit
        elif [ $tool = yum ]; then
            # Without this option yum exits 0 when it finds only some of the packages.
            "$bin/retry" yum install -y --setopt=skip_missing_names_on_install=False "$@"
        else
            "$bin/retry" dnf install -y "$@"
            "$bin/kernel-headers" --if-any ||
                echo "The image keeps the headers of another kernel, which only builds of modules may mind." >&2
        fi
    fi
    echo changed
    exit
fi

# shellcheck disable=SC2046
set -- $(installed "$@")
[ $# -gt 0 ] || exit 0
case $action-$tool in
remove-apt) apt_get purge "$@" ;;
remove-yum) yum remove -y "$@" ;;
# dnf would also take what these packages once brought, which a build may have linked to since.
remove-dnf) dnf remove -y --noautoremove "$@" ;;
hold-apt) apt-mark hold "$@" ;;
hold-*)
    if [ $tool = yum ]; then "$0" install yum-plugin-versionlock; else "$0" install python3-dnf-plugin-versionlock; fi
    $tool versionlock add "$@"
    ;;
*) echo "Unknown action $action" >&2 && exit 2 ;;
esac
echo changed
