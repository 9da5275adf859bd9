#!/bin/bash
# Prints the commands that set the image's `env` in a container. The role recipe_env lists the names in _BAKERY_ENV.
passed=
for name in ${_BAKERY_ENV-}; do
    printf 'export %s=%q\n' "$name" "${!name}"
    passed+=" -x $name"
done
# For mpirun, whose ranks in the other containers start from an sshd that has none of them.
printf 'image_env=%q\n' "$passed"
