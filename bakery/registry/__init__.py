"""The record of images: versions, manifests and channels."""
