data: {name: mutagenicity, folds: 10}
model: {name: gnamrff, order: 6, frequencies: 200, bandwidth: 1.4}
train: {epochs: 100, optimizer: adamw, lr: 0.011, weight_decay: 5e-4}
