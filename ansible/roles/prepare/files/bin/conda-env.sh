#!/bin/sh
# conda-env NAME [PREFIX]: install exactly the pinned conda and pip packages of NAME. Both tools check hashes.
# It keeps an env that it made from the same pins, and else prints `changed`. Without PREFIX it only downloads
# the conda packages. Reads ../packages/NAME.conda, and NAME.pip, NAME.checkouts and NAME.compiled if they exist.
# With pip packages, standard input is the bake's secrets, as pip_install takes them. pip works in the build
# folder, or in $pip_scratch.
set -eu
name=$1
prefix=${2-}
inputs=$(dirname "$(dirname "$0")")
pins=$inputs/packages/$name
micromamba=$inputs/micromamba/bin/micromamba

unpack_micromamba() {
    archive=$("$inputs/bin/fetch" micromamba)
    mkdir -p "$inputs/micromamba"
    # Python comes before a package, since prefetch must not install one.
    if ! command -v bzip2 >/dev/null; then
        if python3 -W ignore -m tarfile -e "$archive" "$inputs/micromamba" 2>/dev/null; then
            return
        fi
        "$inputs/bin/packages" install bzip2
    fi
    tar -xjf "$archive" -C "$inputs/micromamba" bin/micromamba
}

# Its home is inside the inputs, so that neither cache nor configuration stays in the image.
create() {
    HOME=$inputs MAMBA_ROOT_PREFIX=$inputs/mamba "$inputs/bin/retry" \
        "$micromamba" create --yes --no-rc --file "$pins.conda" "$@" </dev/null
}

# Without pip's options, since the address of an index may hold a password.
digest_of_pins() {
    grep -hsv '^-' "$pins.conda" "$pins.pip" "$pins.checkouts" | sha256sum | cut -d' ' -f1
}

if [ ! -e "$pins.conda" ]; then
    echo "The packages of $name are not pinned. Run bakery lock." >&2
    exit 1
fi
# conda-ahead may be making this very env. A daemon that a package starts would inherit the lock, hence the trap.
exec 8<"$pins.conda"
flock 8
trap 'flock -u 8' EXIT
marker=$prefix/conda-meta/bakery-pins
if [ -n "$prefix" ] && grep -qsx "$(digest_of_pins)" "$marker"; then
    exit
fi

# prefetch shares micromamba and its cache.
exec 9>"$inputs/conda.lock"
flock 9
if [ ! -e "$inputs/micromamba/whole" ]; then
    unpack_micromamba
    touch "$inputs/micromamba/whole"
fi
if [ -z "$prefix" ]; then
    rm -rf "$inputs/unused"
    create --prefix "$inputs/unused" --download-only
    exit
fi
rm -rf "$prefix"
create --prefix "$prefix"
flock -u 9

if [ -e "$pins.checkouts" ] && ! command -v git >/dev/null; then
    "$inputs/bin/packages" install git ca-certificates </dev/null
fi
if [ -e "$pins.compiled" ]; then
    "$inputs/bin/build-tools" </dev/null
fi
set --
for list in "$pins.pip" "$pins.checkouts"; do
    if [ -e "$list" ]; then
        set -- "$@" "$list"
    fi
done
if [ $# -gt 0 ]; then
    PATH=$prefix/bin:$PATH TMPDIR=${pip_scratch:-$inputs/build} "$prefix/bin/python" "$inputs/bin/pip_install" "$@"
fi
digest_of_pins >"$marker"
printf '\nchanged\n'
