"""Stored texts: the jobs that the benchmark times, on engines that stay on this machine."""
