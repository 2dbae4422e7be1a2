"""Comparing kernels."""
