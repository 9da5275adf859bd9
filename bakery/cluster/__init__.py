"""Clusters: their launch, wiring and lifetime."""
