#!/bin/sh
# nvcc [ARGUMENT]...: for shells that read no profile. Not a link: nvcc finds its parts from the path it was called by.
exec /usr/local/cuda/bin/nvcc "$@"
