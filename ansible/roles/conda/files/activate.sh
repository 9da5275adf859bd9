# source activate NAME: activate an env, for launchers whose shells read no profile.
# shellcheck shell=bash disable=SC1091
. /opt/conda/etc/profile.d/conda.sh && conda activate "$@"
