"""What is in an image, for those who audit it."""
