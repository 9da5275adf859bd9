"""Recipes: their model, loading, base images and pins."""
