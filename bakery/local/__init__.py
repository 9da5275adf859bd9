"""The local cloud: an AWS-compatible endpoint whose instances are containers."""
