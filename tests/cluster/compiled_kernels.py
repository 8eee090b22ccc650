"""Lets a shipped copy of the package use the checkout's compiled kernels, to spare a minute."""

import os

from numba.core.caching import InTreeCacheLocator


class Locator(InTreeCacheLocator):
    def get_cache_path(self):
        return os.environ["COMPILED_KERNELS"]
