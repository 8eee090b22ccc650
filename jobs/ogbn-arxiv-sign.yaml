# The settings of DGL's leaderboard entry, which has PReLU and mean hops.
data: {name: ogbn-arxiv}
model: {name: sign, order: 5, layers: 2, hidden: 512, dropout: 0.5, input_dropout: 0.1}
train: {epochs: 1000, lr: 0.001, batch_size: 50000, eval_every: 10}
