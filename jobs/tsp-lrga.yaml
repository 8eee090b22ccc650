data: {name: tsp}
model: {name: gatedgcn, layers: 4, hidden: 50, lrga_rank: 20, dropout: 0}
train: {epochs: 1000, lr: 0.001, plateau: 10, min_lr: 1e-5, batch_size: 64, checkpoint_every: 5}
