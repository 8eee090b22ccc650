data: {name: cora}
model: {name: gcn, layers: 2, hidden: 64, dropout: 0.8, norm: none}
train: {epochs: 200, lr: 0.01, weight_decay: 5e-3}
