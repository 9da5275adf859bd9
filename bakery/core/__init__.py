"""What any part of bakery needs: errors, files, processes, progress, settings and masking."""
