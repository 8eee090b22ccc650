data: {name: ogbl-collab}
model: {name: gcn, layers: 3, hidden: 256, dropout: 0, lrga_rank: 100}
train: {epochs: 200, lr: 5e-4, batch_size: 65536, clip: 1, checkpoint_every: 5}
