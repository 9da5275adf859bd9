#!/bin/sh
# fetch NAME: print the path of a pinned download, fetched or uploaded, once its sha256 is right.
# Reads ../downloads/NAME, which holds the URL and the sha256 on a line each.
set -eu
inputs=$(dirname "$(dirname "$0")")
name=$1

pin=$inputs/downloads/$name
if [ ! -e "$pin" ]; then
    echo "The download $name has no pinned sha256. Run bakery lock." >&2
    exit 1
fi
{
    read -r url
    read -r expected
} <"$pin"
# A query may hold a token.
public_url=${url%%\?*}
file=$inputs/archives/$name

# prefetch may be downloading it.
exec 9<"$pin"
flock 9
if [ ! -e "$file" ]; then
    command -v curl >/dev/null || "$inputs/bin/packages" install curl ca-certificates >&2
    mkdir -p "$inputs/archives"
    "$inputs/bin/retry" curl --fail --silent --show-error --location --proto =https --connect-timeout 20 \
        --speed-limit 1000 --speed-time 60 --output "$file.part" "$url"
    mv "$file.part" "$file"
fi

# A signature or a key has no checksum: gpg checks it against a pinned fingerprint.
if [ "$expected" != signed ]; then
    found=$(sha256sum <"$file" | cut -d' ' -f1)
    if [ "$found" != "$expected" ]; then
        echo "The checksum of $name does not match: $public_url has sha256 $found, and the pin is $expected." >&2
        echo "If that change is expected, set sha256 in the recipe or run bakery lock --update." >&2
        exit 1
    fi
fi
echo "$file"
