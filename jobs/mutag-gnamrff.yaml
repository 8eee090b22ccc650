# Chosen on validation. The paper's settings are in docs/collections.md.
data: {name: mutag, folds: 10}
model: {name: gnamrff, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 60, lr: 0.01, batch_size: 32, eval_every: 20}
