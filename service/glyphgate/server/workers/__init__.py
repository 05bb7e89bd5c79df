"""Several front ends, each in its own process, around one engine."""
