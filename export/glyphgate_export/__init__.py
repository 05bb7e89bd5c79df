"""Train the encoder and turn it into a bundle. Needs the `export` extra."""
