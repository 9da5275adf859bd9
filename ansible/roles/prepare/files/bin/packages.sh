#!/bin/sh
# packages install|upgrade|refresh|remove|hold NAME...: one front for apt, dnf and yum. Ansible has no module for
# Amazon Linux 2's yum. `remove` and `hold` take patterns, and pass over what is not installed.
# `packages holds` lists what is held. Prints `changed` if it did something. Reads ../packager.
set -eu
action=$1
shift
bin=$(dirname "$0")
read -r packager <"$bin/../packager"

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt_get="apt-get --yes --quiet
    -o DPkg::Lock::Timeout=900 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold
    -o Dpkg::Options::=--force-unsafe-io -o Acquire::Retries=3 -o Acquire::Languages=none"

# installed PATTERN...: print the names of the installed packages that match.
installed() {
    if [ "$packager" = apt ]; then
        dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null | sed -n 's/^installed //p'
    else
        rpm -qa --qf '%{NAME}\n' "$@"
    fi | sort -u
}

all_installed() {
    if [ "$packager" = apt ]; then
        [ "$(installed "$@" | wc -l)" -eq $# ]
        return
    fi
    for package in "$@"; do
        # Given a file, rpm describes that file and succeeds, whether it is installed or not.
        case $package in *.rpm) return 1 ;; esac
    done
    rpm -q "$@" >/dev/null
}

holds() {
    case $packager in
    apt) apt-mark showhold ;;
    dnf) grep -sv '^#' /etc/dnf/plugins/versionlock.list ;;
    yum) grep -sv '^#' /etc/yum/pluginconf.d/versionlock.list ;;
    esac | sort -u
}

# Once in a bake, and again after a role has changed the sources or a script has tidied the lists away.
refresh_apt() (
    marker=$bin/../apt-updated
    # prefetch may be at it.
    exec 9<"$bin/../packager"
    flock 9
    if [ -e "$marker" ] && [ -z "$(find /etc/apt/sources.list* -cnewer "$marker")" ] &&
        [ -n "$(find /var/lib/apt/lists -maxdepth 1 -name '*Packages*')" ]; then
        return
    fi
    # `update` has a lock of its own, for which apt does not wait.
    if command -v pgrep >/dev/null; then
        timeout 900 sh -c 'while pgrep -x "apt-get|apt.systemd.dai|unattended-upgr" -a | grep -qv shutdown; do sleep 1; done'
    fi
    # shellcheck disable=SC2086
    "$bin/retry" $apt_get update --error-on=any 9<&-
    touch "$marker"
)

install_with_apt() {
    refresh_apt
    if $apt_get install --no-install-recommends "$@"; then
        return
    fi
    # Only the download is worth another try, and not a package that failed as it was set up.
    if [ -n "$(dpkg --audit)" ]; then
        exit 1
    fi
    # shellcheck disable=SC2086
    "$bin/retry" $apt_get install --no-install-recommends --download-only "$@"
    $apt_get install --no-install-recommends "$@"
}

install_with_dnf() {
    "$bin/retry" dnf install -y "$@"
    if ! "$bin/kernel-headers" --if-any; then
        echo "The image keeps the headers of another kernel, which only builds of modules may mind." >&2
    fi
}

install_with_yum() {
    # Without this option yum exits 0 when it finds only some of the packages.
    "$bin/retry" yum install -y --setopt=skip_missing_names_on_install=False "$@"
}

install_missing() {
    if ! all_installed "$@"; then
        "install_with_$packager" "$@"
        echo changed
    elif [ "$packager" = apt ]; then
        # Later roles count on this to outwait prefetch's refresh, beside which their own `apt-get update` would fail.
        flock "$bin/../packager" true
    fi
}

remove() {
    case $packager in
    apt) $apt_get purge "$@" ;;
    # dnf would also take what these packages once brought, which a build may have linked to since.
    dnf) dnf remove -y --noautoremove "$@" ;;
    yum) yum remove -y "$@" ;;
    esac
    echo changed
}

hold() {
    before=$(holds)
    case $packager in
    apt) apt-mark hold "$@" ;;
    dnf)
        install_missing python3-dnf-plugin-versionlock
        dnf versionlock add "$@"
        ;;
    yum)
        install_missing yum-plugin-versionlock
        yum versionlock add "$@"
        ;;
    esac
    if [ "$(holds)" != "$before" ]; then
        echo changed
    fi
}

# Without names, dpkg and rpm would list every package of the system.
if [ $# -eq 0 ] && [ "$action" != refresh ] && [ "$action" != holds ]; then
    exit
fi

case $action-$packager in
refresh-apt) refresh_apt ;;
refresh-*) ;;
holds-*) holds ;;
upgrade-apt)
    install_with_apt "$@"
    echo changed
    ;;
install-* | upgrade-*) install_missing "$@" ;;
remove-* | hold-*)
    names=$(installed "$@")
    if [ -n "$names" ]; then
        # shellcheck disable=SC2086
        "$action" $names
    fi
    ;;
*)
    echo "packages has no action $action. Use install, upgrade, refresh, remove or hold." >&2
    exit 2
    ;;
esac
