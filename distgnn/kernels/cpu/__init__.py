"""The numba loops behind the CPU kernels. They take arrays and know nothing of autograd."""
