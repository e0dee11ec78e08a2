"""What runs as machine code beside a kernel, written in the subset of Python of `translator`."""
