# Chosen on validation. The paper's settings are in docs/collections.md.
data: {name: ptc, folds: 10}
model: {name: gnamrff, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 20, lr: 0.001, batch_size: 32, eval_every: 5}
