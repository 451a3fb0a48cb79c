"""The Numba kernels. They trust their arguments: the modules above check and allocate."""
