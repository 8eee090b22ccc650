data: {name: ogbl-ppa}
model: {name: gcn, layers: 3, hidden: 150, dropout: 0, lrga_rank: 50}
train: {epochs: 20, lr: 0.01, batch_size: 65536, clip: 1, checkpoint_every: 1}
