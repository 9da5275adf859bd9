"""Takes the distribution's updates on the builder. It needs only Python's own library."""
