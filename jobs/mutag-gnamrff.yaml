data: {name: mutag, folds: 10}
model: {name: gnamrff, order: 7, frequencies: 200, bandwidth: 1.2}
train: {epochs: 100, optimizer: adamw, lr: 0.037, weight_decay: 0.005}
