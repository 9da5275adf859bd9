"""Baking an AMI with Packer, and boot-testing it."""
