"""Runs windows of token ids on a device, in batches, within its memory."""
