"""What can be baked, and for what: components, operating systems, GPUs and instance types."""
