data: {name: cora}
model: {name: gnamrff, order: 7, frequencies: 100, bandwidth: 2.2}
train: {epochs: 300, lr: 0.018, weight_decay: 2.4e-4, optimizer: adamw}
