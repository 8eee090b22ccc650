# GCN with low-rank global attention, on a small generated graph.
data: {name: demo}
model: {name: gcn, layers: 2, hidden: 64, lrga_rank: 16}
train: {epochs: 100}
