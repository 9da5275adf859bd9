"""Releasing an image: the gate, its verdict, and the nightly run."""
