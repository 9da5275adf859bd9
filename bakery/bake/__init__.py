"""From a recipe to a boot-tested image."""
