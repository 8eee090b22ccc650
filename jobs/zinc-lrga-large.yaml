# The paper gives no width. This one gives its number of parameters.
data: {name: zinc}
model: {name: gatedgcn, layers: 4, hidden: 250, lrga_rank: 30, dropout: 0, pool: sum}
train: {epochs: 1000, lr: 0.001, plateau: 10, min_lr: 1e-5, checkpoint_every: 5}
