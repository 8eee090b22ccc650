"""The values of the next trial: a grid's next point, or what Optuna makes of earlier trials.

A proposal depends on its arguments alone, so there is no sampler to save, and none to restore.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from distgnn.config.search import Search, value_of
from distgnn.config.space import Choices, Range, Space
from distgnn.tuning.trial import Trial

Values = dict[str, Any]

_RANDOM_TRIALS = 8
_GUIDED_DRAWS, _RANDOM_DRAWS = 5, 1000


def grid_point(space: Space, number: int) -> Values:
    """Return the values of a grid's trial `number`. The last key changes fastest."""
    lists = [values.spelled() for values in space.values()]
    places = np.unravel_index(number - 1, [len(values) for values in lists])
    return {key: values[place] for key, values, place in zip(space, lists, places, strict=True)}


def propose(search: Search, number: int, known: Sequence[Trial], taken: Sequence[Values]) -> Values:
    """Propose values that are not `taken`. Trial 1 keeps the job's own, if the space holds them."""
    import optuna  # which takes a second, and only a search needs

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = search.space
    seed = int(np.random.SeedSequence([search.job.train.seed, number]).generate_state(1)[0])
    guided = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=guided)
    distributions = {key: _distribution(values) for key, values in space.items()}
    study.add_trials([_to_optuna(space, distributions, trial) for trial in known])
    own = {key: value_of(search.job, key) for key in space} if number == 1 else {}
    own = {key: value for key, value in own.items() if space[key].holds(value)}
    for draw in range(_GUIDED_DRAWS + _RANDOM_DRAWS):
        if draw == _GUIDED_DRAWS:
            study.sampler = optuna.samplers.RandomSampler(seed)
        drawn = study.ask(distributions).params
        values = {key: _value(space[key], drawn[key]) for key in space} | own
        if values not in taken:
            break
    return values


def _distribution(values: Choices | Range) -> Any:
    from optuna import distributions

    if isinstance(values, Choices):  # by their places, since a choice may be a list
        return distributions.CategoricalDistribution(range(len(values.values)))
    if values.whole:
        return distributions.IntDistribution(int(values.low), int(values.high), values.log)
    return distributions.FloatDistribution(values.low, values.high, values.log)


def _value(values: Choices | Range, drawn: Any) -> Any:
    if isinstance(values, Choices):
        return values.values[drawn]
    short = drawn if values.whole else float(f"{drawn:.3g}")  # fit to read, and to type
    is_fine = values.holds(short) and abs(short - drawn) < (values.high - values.low) / 100
    return short if is_fine else drawn


def _to_optuna(space: Space, distributions: dict[str, Any], trial: Trial) -> Any:
    """Convert a trial. A failed one becomes a trial pruned at once, which Optuna ranks last."""
    from optuna.trial import TrialState, create_trial

    params = dict(trial.values)
    for key, values in space.items():
        if isinstance(values, Choices):
            params[key] = values.values.index(params[key])
    if trial.state == "complete":
        return create_trial(params=params, distributions=distributions, value=trial.merit)
    reached = {len(trial.checks): trial.merit} if trial.state == "stopped" else {}
    return create_trial(
        params=params,
        distributions=distributions,
        state=TrialState.PRUNED,
        intermediate_values=reached,
    )
