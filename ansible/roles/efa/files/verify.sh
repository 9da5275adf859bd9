#!/bin/sh
# Fail unless the installer is signed by the key of the given fingerprint, whatever key was downloaded.
# Inputs, in the environment: bakery_bin, bakery_inputs, bakery_packager and efa_key_fingerprint.
set -eu
: "${bakery_bin:?}" "${bakery_inputs:?}" "${bakery_packager:?}" "${efa_key_fingerprint:?}"

if [ "$bakery_packager" = dnf ] && rpm -q gnupg2-minimal >/dev/null; then
    "$bakery_bin/retry" dnf swap -y gnupg2-minimal gnupg2-full
fi
command -v gpg >/dev/null || "$bakery_bin/build-tools" gnupg/gnupg2
installer=$("$bakery_bin/fetch" efa)
signature=$("$bakery_bin/fetch" efa.sig)
key=$("$bakery_bin/fetch" efa.key)

export GNUPGHOME="$bakery_inputs/gnupg"
mkdir -p "$GNUPGHOME"
chmod 700 "$GNUPGHOME"
gpg --batch --no-autostart --import "$key" 2>/dev/null || gpg --batch --import "$key"
if ! gpg --batch --status-fd 1 --verify "$signature" "$installer" |
    grep "^\[GNUPG:\] VALIDSIG .* $efa_key_fingerprint\$"; then
    echo "The EFA installer is not signed by the key $efa_key_fingerprint." >&2
    exit 1
fi
