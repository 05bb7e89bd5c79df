"""From a checkpoint to a bundle that is checked, calibrated and written whole."""
