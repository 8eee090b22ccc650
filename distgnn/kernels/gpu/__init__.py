"""The kernels of a GPU. Only the `*_triton` modules need Triton, and they load at first use."""
