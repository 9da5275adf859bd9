"""Clusters: their launch, wiring and lifetime."""

from pathlib import Path

# The shell that runs on the nodes.
SCRIPTS = Path(__file__).with_name("scripts")
