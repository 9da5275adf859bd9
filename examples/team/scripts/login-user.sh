#!/bin/bash
# Runs as the login user, so ~ is that user's home and not root's.

mkdir -p ~/runs
echo "alias train='conda activate train'" >>~/.bashrc
