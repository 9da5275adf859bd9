"""Ratios from paired runs on the local cloud: `make bench`. docs/performance.md explains each row."""
