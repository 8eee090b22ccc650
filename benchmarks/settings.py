"""What every contender trains."""

LAYERS, HIDDEN, DROPOUT, RANK = 3, 256, 0.5, 50
FREQUENCIES, ORDER, BANDWIDTH = 100, 4, 3.4
LINK_HIDDEN, LINK_BATCH = 150, 65_536

_STACK = f"model={{name: gcn, layers: {LAYERS}, hidden: {HIDDEN}, dropout: {DROPOUT}}}"

# For each model: its data set, and the shipped job with the overrides that pin it to the above.
JOBS = {
    "gcn": ("ogbn-arxiv", ["ogbn-arxiv-gcn", _STACK]),
    "lrga": ("ogbn-arxiv", ["ogbn-arxiv-lrga", _STACK, f"model.lrga_rank={RANK}"]),
    "gnamrff": (
        "ogbn-arxiv",
        [
            "ogbn-arxiv-gnamrff",
            f"model={{frequencies: {FREQUENCIES}, order: {ORDER}, bandwidth: {BANDWIDTH}}}",
        ],
    ),
    "link": (
        "ogbl-ppa",
        [
            "ogbl-ppa-lrga",
            f"model={{layers: {LAYERS}, hidden: {LINK_HIDDEN}, lrga_rank: {RANK}, dropout: 0}}",
            f"train.batch_size={LINK_BATCH}",
        ],
    ),
}
