"""The queue in front of a device, its memory governor and its threads."""
