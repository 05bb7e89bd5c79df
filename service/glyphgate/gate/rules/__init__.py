"""A user's rules: reading them, and matching them against texts."""
