# Chosen on validation. The paper's settings are in docs/collections.md.
data: {name: proteins, folds: 10}
model: {name: gnamrff, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 15, lr: 0.001, batch_size: 64}
