"""Facts about GPUs, as data. Every table names its source."""
