"""Bytes in, bytes out: ELF, .nv.info, line tables and files."""
