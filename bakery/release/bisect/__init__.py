"""`bakery bisect`: the first bad version of a recipe, and the change in it that matters."""
