"""Tables about operating systems and instance types."""
