data: {name: ogbl-ppa}
model: {name: sign, order: 2, hidden: 32, dropout: 0, pair_features: true}
train: {epochs: 20, lr: 0.005, batch_size: 65536, checkpoint_every: 1}
