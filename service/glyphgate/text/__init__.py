"""From a caller's text to windows of token ids, and from users' files to texts."""
