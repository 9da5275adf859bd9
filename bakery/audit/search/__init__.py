"""`find`: which images have a package, or an advisory."""
