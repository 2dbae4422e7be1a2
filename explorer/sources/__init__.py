"""Cubins from elsewhere than files: compilers, and the frameworks that hold them."""
