"""Timing with no GPU: a trace of one thread, and a cycle model."""
