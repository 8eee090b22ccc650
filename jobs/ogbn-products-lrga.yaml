data: {name: ogbn-products}
model: {name: gcn, layers: 3, hidden: 256, dropout: 0.5, lrga_rank: 50}
train: {epochs: 300, lr: 0.01, eval_every: 10}
