"""Twice the load that the server can carry, for minutes, with every answer checked."""
