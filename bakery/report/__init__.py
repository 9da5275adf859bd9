"""The HTML page of images, verdicts and results."""
