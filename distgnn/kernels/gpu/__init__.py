"""The kernels of a GPU.

Each `*_triton` module holds device code, and loads at its first launch. Its namesake allocates
the results and launches it, so the `meta` device can follow a GPU's memory without Triton.
"""
