"""A user's own module, with a finished run's weights. It needs none of the run's data."""

from functools import partial

import torch
from torch import Tensor, nn

from distgnn.errors import StorageError
from distgnn.models.custom.weights import module_weights
from distgnn.progress import Progress
from distgnn.runs.saved import SavedRun


def open_module(saved: SavedRun, trusted: bool, progress: Progress) -> nn.Module:
    saved.check_code(trusted, progress)
    job, (weights, notes) = saved.job, saved.folder.read_model()
    widths = len(notes["feature_names"]), len(notes["encoding"]["classes"])
    with torch.random.fork_rng(devices=[]):
        module = job.model.own_module(job.task, *widths).to(job.train.torch_dtype)
    try:
        module.load_state_dict(module_weights(weights))
    except RuntimeError as error:
        raise StorageError(
            f"The weights in {saved.folder.address} do not fit {job.model.name}: "
            f"{str(error).splitlines()[-1].strip()} Use the model's code as it was in training."
        ) from error
    if job.task == "node" and "label_scaling" in weights:
        module.register_forward_hook(partial(_in_units, *weights["label_scaling"].tolist()))
    return module.eval()


def _in_units(mean: float, scale: float, module: nn.Module, inputs: object, out: Tensor) -> Tensor:
    return out * scale + mean
