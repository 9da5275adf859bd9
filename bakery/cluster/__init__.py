"""Instances: their network, launch, SSH and removal."""
