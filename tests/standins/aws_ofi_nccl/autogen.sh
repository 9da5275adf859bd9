# After aws/aws-ofi-nccl's, whose first line is not #! either.
# shellcheck shell=sh
autoreconf -ivf
