"""Files of `torch.save`, loaded without running any code that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from distgnn.data.checks import RESTORE, damaged
from distgnn.errors import DataError


def load(path: Path) -> Any:
    """Load tensors and numpy arrays, nested in lists and dictionaries."""
    import torch

    # numpy 2 moved this function; OGB's files ask for it under its old name.
    reconstruct = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [
        (reconstruct, "numpy.core.multiarray._reconstruct"),
        (reconstruct, "numpy._core.multiarray._reconstruct"),
        bytes,  # how an empty array pickles its content
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"]},
    ]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message advises loading the file unsafely.
        raise DataError(
            f"{path} is damaged or holds more than arrays of numbers, so it was not loaded. "
            f"{RESTORE}"
        ) from error
    except Exception as error:  # a damaged pickle can raise almost anything
        reason = error if isinstance(error, OSError) else "torch cannot load it"
        raise damaged(path, reason) from error
