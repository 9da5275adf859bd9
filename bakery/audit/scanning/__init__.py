"""Known vulnerabilities in an image, as grype finds them in its SBOM."""
