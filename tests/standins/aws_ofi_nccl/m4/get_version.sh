#!/bin/sh
# The real one asks git if this file is missing, and a tag's archive has neither.
cat .release_version
