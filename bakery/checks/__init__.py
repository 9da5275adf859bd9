"""The checks of an image: loading them from its roles, keeping them in its record, and running them on an instance."""
