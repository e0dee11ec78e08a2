"""Each front end turns the kernels of one language into programs of `engine/contract.py`."""
