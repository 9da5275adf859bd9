#!/bin/sh
# kernel-headers [--if-any]: on dnf, install the headers of the image's kernel, in place of any others.
# gcc takes any kernel's headers, so dnf picks those of the newest series, and they conflict with the right ones.
# With --if-any it does nothing unless the image has headers already. Prints `changed` if it installs.
set -eu
bin=$(dirname "$0")
[ -n "$("$bin/image-kernel")" ] || exit 0
present=$(rpm -qa --qf '%{NAME}\n' 'kernel*-headers' | grep -xE 'kernel[0-9.]*-headers' || true)
if [ "${1-}" = --if-any ] && [ -z "$present" ]; then
    exit
fi

wanted=$("$bin/kernel-package" headers)
if rpm --quiet -q "$wanted"; then
    exit
fi

# dnf would erase a package that needs the other headers by name. Modules build without these, so it stays.
if [ -n "$present" ] && [ "$present" != "${wanted%-*-*}" ]; then
    if users=$(rpm -q --whatrequires --qf '%{NAME} ' "$present"); then
        echo "Keeping $present, and not installing $wanted, for the sake of: $users" >&2
        exit
    fi
fi
"$bin/retry" dnf install -y --allowerasing "$wanted"
echo changed
