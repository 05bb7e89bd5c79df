"""From labelled examples to a checkpoint."""
