"""Setting up a repository and an AWS account."""
