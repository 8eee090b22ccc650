# Chosen on validation. The paper's settings are in docs/collections.md.
data: {name: mutagenicity, folds: 10}
model: {name: gnamrff, order: 2, frequencies: 30, bandwidth: 0.12}
train: {epochs: 16, lr: 0.003}
