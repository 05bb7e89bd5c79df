"""Evaluations and explanations: the figures, and their form in a terminal and on a page."""
