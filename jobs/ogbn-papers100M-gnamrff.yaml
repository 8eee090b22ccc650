# The model of ogbn-arxiv-gnamrff, whose features are of the same kind. Not tuned on this set.
data: {name: ogbn-papers100M}
model: {name: gnamrff, form: paper, order: 4, frequencies: 100, bandwidth: 3.4}
train: {epochs: 100, lr: 0.01, weight_decay: 1.3e-4, optimizer: adamw, batch_size: 50000, hop_rows: labelled}
