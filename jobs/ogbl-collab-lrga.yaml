data: {name: ogbl-collab}
model: {name: gcn, layers: 3, hidden: 150, dropout: 0, lrga_rank: 50}
train: {epochs: 200, lr: 0.001, batch_size: 65536, clip: 1, checkpoint_every: 5}
