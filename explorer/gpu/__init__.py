"""Timing on a real GPU. CUDA runs only in a worker process."""
