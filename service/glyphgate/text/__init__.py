"""From a caller's text to windows of token ids, and back to offsets in that text."""
