"""Published test scores, as their sources print them. None was measured here."""

from dataclasses import dataclass

SOURCES = {
    "G-NAMRFF": "*Interpretable and Parameter Efficient Graph Neural Additive Models with Random "
    "Fourier Features*, as quoted by others. Its other scores were not at hand",
    "GAE": "Ma, Wang, Wang and Zhang, *Reconsidering the Performance of GAE in Link Prediction*",
    "LRGA": "Puny, Ben-Hamu and Lipman's paper on low-rank global attention, and their entries on "
    "OGB's leaderboards. PATTERN was changed after that paper",
    "NCN": "Wang, Yang and Zhang, *Neural Common Neighbor*, as quoted by others. On Cora and "
    "Pubmed, those are other 70/10/20 splits of the edges than distgnn's",
    "OGB": "the leaderboards of the Open Graph Benchmark, for the same kind of model. Its "
    "Correct & Smooth entries also give the MLP spectral embeddings, which these jobs lack",
}


@dataclass(frozen=True)
class Published:
    metric: str
    score: str
    source: str


PUBLISHED = {
    "cora-gnamrff": Published("accuracy", "79.8", "G-NAMRFF"),
    "ogbn-arxiv-gcn": Published("accuracy", "71.74", "OGB"),
    "ogbn-arxiv-gcn-tuned": Published("accuracy", "73.60", "OGB"),
    "ogbn-arxiv-correct-and-smooth": Published("accuracy", "73.12", "OGB"),
    "ogbn-arxiv-labelprop": Published("accuracy", "68.32", "OGB"),
    "ogbn-arxiv-sign": Published("accuracy", "71.95", "OGB"),
    "ogbn-products-gcn": Published("accuracy", "75.64", "OGB"),
    "ogbn-products-correct-and-smooth": Published("accuracy", "84.18", "OGB"),
    "ogbn-products-sign": Published("accuracy", "80.52", "OGB"),
    "cora-ncn": Published("hits@100", "89.1", "NCN"),
    "pubmed-ncn": Published("hits@100", "79.1", "NCN"),
    "ogbl-ddi-lrga": Published("hits@20", "62.30 ± 9.12", "LRGA"),
    "ogbl-ddi-lrga model.name=cn": Published("hits@20", "17.73", "OGB"),
    "ogbl-ddi-lrga model.name=aa": Published("hits@20", "18.61", "OGB"),
    "ogbl-collab-lrga": Published("hits@10", "43.63 ± 1.21", "LRGA"),
    "ogbl-collab-lrga-large": Published("hits@50", "52.21", "LRGA"),
    "ogbl-ppa-lrga": Published("hits@100", "29.88 ± 2.11", "LRGA"),
    "ogbl-ppa-lrga-large": Published("hits@100", "34.26 ± 1.6", "LRGA"),
    "ogbl-ppa-ncn": Published("hits@100", "61.19", "NCN"),
    "ogbl-ppa-gae": Published("hits@100", "78.41", "GAE"),
    "ogbl-ddi-gae": Published("hits@20", "94.43", "GAE"),
    "zinc-lrga": Published("mae", "0.367 ± 0.008", "LRGA"),
    "zinc-lrga-large": Published("mae", "0.285 ± 0.01", "LRGA"),
    "zinc-gcn-lrga": Published("mae", "0.457 ± 0.004", "LRGA"),
    "zinc-gat-lrga": Published("mae", "0.438 ± 0.007", "LRGA"),
    "zinc-gin-lrga": Published("mae", "0.363 ± 0.010", "LRGA"),
    "mnist-lrga": Published("accuracy", "98.20 ± 0.03", "LRGA"),
    "cifar10-lrga": Published("accuracy", "70.65 ± 0.18", "LRGA"),
    "cluster-lrga": Published("balanced_accuracy", "62.11 ± 3.47", "LRGA"),
    "pattern-lrga": Published("balanced_accuracy", "98.68 ± 0.16", "LRGA"),
    "tsp-lrga": Published("f1", "79.8 ± 0.1", "LRGA"),
}
