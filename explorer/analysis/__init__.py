"""What follows from a kernel's code and resources."""
