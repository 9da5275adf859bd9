"""What a user's roles take from outside their own folders: other roles, collections and plugins."""
