"""Decides whether to trust the model, and who answers when not."""
