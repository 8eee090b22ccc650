"""Comparing and formatting scores."""

_ERRORS = ("mae", "rmse")


def is_score(key: str) -> bool:
    return key.startswith(("valid", "test"))


def merit(metric: str, score: float) -> float:
    """Sign a score so that higher is better."""
    return -score if metric in _ERRORS else score


def as_text(metric: str, score: float) -> str:
    return f"{score:.4g}" if metric in _ERRORS else f"{score:.2%}"


def with_spread(metric: str, mean: float, deviation: float | None) -> str:
    spread = "" if deviation is None else f" ± {as_text(metric, deviation).removesuffix('%')}"
    return as_text(metric, mean) + spread
