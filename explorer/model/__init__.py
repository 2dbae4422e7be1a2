"""The immutable values: machine code, resources, patches and launches."""
