# The paper does not give this model's sizes; these are those of its large model for collab.
data: {name: ogbl-ppa}
model: {name: gcn, layers: 3, hidden: 256, dropout: 0, lrga_rank: 100}
train: {epochs: 20, lr: 0.01, batch_size: 65536, clip: 1, checkpoint_every: 1}
