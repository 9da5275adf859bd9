#!/bin/sh
# conda-env NAME PREFIX: install exactly the pinned conda and pip packages of NAME. Both tools check hashes.
# Without PREFIX it only downloads the conda packages.
set -eu
inputs=$(dirname "$(dirname "$0")")
pins=$inputs/packages/$1
if [ ! -e "$pins.conda" ]; then
    echo "The packages of $1 are not pinned. Run bakery lock." >&2
    exit 1
fi

exec 9>"$inputs/conda.lock"
flock 9

micromamba=$inputs/micromamba/bin/micromamba
if [ ! -e "$inputs/micromamba/whole" ]; then
    archive=$("$inputs/bin/fetch" micromamba)
    mkdir -p "$inputs/micromamba"
    if command -v bzip2 >/dev/null || ! python3 -W ignore -m tarfile -e "$archive" "$inputs/micromamba" 2>/dev/null; then
        command -v bzip2 >/dev/null || "$inputs/bin/packages" install bzip2
        tar -xjf "$archive" -C "$inputs/micromamba" bin/micromamba
    fi
    touch "$inputs/micromamba/whole"
fi

# Its home is inside the inputs, so that neither cache nor configuration stays in the image.
create() {
    HOME=$inputs MAMBA_ROOT_PREFIX=$inputs/mamba "$inputs/bin/retry" \
        "$micromamba" create --yes --no-rc --file "$pins.conda" "$@"
}
if [ $# -eq 1 ]; then
    rm -rf "$inputs/unused"
    create --prefix "$inputs/unused" --download-only
    exit
fi
rm -rf "$2"
create --prefix "$2"
flock -u 9

for list in "$pins.pip" "$pins.checkouts"; do
    [ ! -e "$list" ] || PATH=$2/bin:$PATH TMPDIR=$inputs/build "$inputs/bin/retry" "$2/bin/python" -m pip install \
        --no-deps --no-cache-dir --disable-pip-version-check --root-user-action=ignore --progress-bar=off -r "$list"
done
