"""The parts of the locust suite."""
