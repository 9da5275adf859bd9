"""Users' own jobs on a cluster."""
