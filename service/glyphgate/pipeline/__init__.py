"""The one driver from texts to decisions, and its steps."""
