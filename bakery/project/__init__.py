"""A user's project and AWS account: setting them up, and finding what would stop a bake."""
