"""The lock: its file, and pinning bases, archives and packages."""
