"""Whether torchrun has started this process. A command asks before it imports torch."""

import os


def detected() -> bool:
    return all(name in os.environ for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK"))


def is_secondary_rank() -> bool:
    return detected() and os.environ["RANK"] != "0"
