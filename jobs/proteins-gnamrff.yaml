data: {name: proteins, folds: 10}
model: {name: gnamrff, order: 5, frequencies: 50, bandwidth: 1.9}
train: {epochs: 100, optimizer: adamw, lr: 0.0032, weight_decay: 0.005}
