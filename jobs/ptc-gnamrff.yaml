data: {name: ptc, folds: 10}
model: {name: gnamrff, order: 5, frequencies: 50, bandwidth: 1.7}
train: {epochs: 100, optimizer: adamw, lr: 0.0029, weight_decay: 2.5e-5}
