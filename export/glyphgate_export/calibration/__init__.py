"""Learns the lexicon, and fits the gate and its promise. Needs no torch."""
