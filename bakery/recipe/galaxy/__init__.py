"""The recipe key `galaxy`: the roles and collections of a requirements.yml, pinned in the lock and cached."""
