"""What is asked of a saved model."""

from dataclasses import dataclass

from distgnn.errors import JobError, require
from distgnn.models.labelprop import LabelPropConfig
from distgnn.models.link import HeuristicConfig
from distgnn.training.saved_data import ModelInputs


@dataclass(frozen=True)
class Question:
    """With nothing set: what the run's own `predictions.parquet` holds."""

    probabilities: bool = False
    vectors: bool = False
    pairs: str | None = None
    top: int | None = None
    near: bool = False
    all_edges: bool = False

    def __post_init__(self) -> None:
        whole = self.top is None or (type(self.top) is int and self.top >= 1)
        require(whole, "--top", self.top, "a whole number, at least 1")
        require(self.pairs != "", "--pairs", self.pairs, "a table of pairs")
        if self.near and not self.top:
            raise JobError("--near narrows the search of --top. Add --top K.")

    def check(self, inputs: ModelInputs) -> None:
        """Refuse what this model cannot answer."""
        job = inputs.job
        fitting = ["probabilities"] if inputs.is_collection else ["probabilities", "vectors"]
        if job.task == "link":
            fitting = ["vectors", "pairs", "top", "near", "all_edges"]
        for name, value in vars(self).items():
            if value and name not in fitting:
                run = "a collection of graphs" if inputs.is_collection else f"a {job.task} model"
                raise JobError(f"--{name.replace('_', '-')} does not apply to {run}.")
        if self.probabilities and inputs.prepared.graph.info["label_kind"] == "regression":
            raise JobError("--probabilities needs classes, and this model predicts a quantity.")
        if self.vectors and isinstance(job.model, HeuristicConfig | LabelPropConfig):
            raise JobError(f"{job.model.name} learns no node vectors. Leave --vectors out.")
        asked = sum(map(bool, (self.pairs, self.top, self.vectors)))
        if job.task == "link" and (asked > 1 or (not asked and (inputs.new or self.all_edges))):
            raise JobError("For this link model, give one of --pairs FILE, --top K and --vectors.")
