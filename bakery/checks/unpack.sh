#!/bin/sh
# Unpacks the tar file on standard input into a new folder, and prints that folder last.
set -eu
exec 2>&1
folder=$(mktemp -d /var/tmp/bakery-checks.XXXXXX)
cd "$folder"
tar -xm
chmod -R u+w .
pwd
