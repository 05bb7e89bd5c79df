"""From raw logs to a first queue: which texts to label, and a chat model that labels them."""
