data: {name: nci1, folds: 10}
model: {name: gnamrff, order: 7, frequencies: 50, bandwidth: 3.7}
train: {epochs: 100, optimizer: adamw, lr: 0.016, weight_decay: 5e-4}
