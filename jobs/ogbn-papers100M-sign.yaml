# The width and dropout of the SIGN paper, on undirected hops alone. Not tuned on this set.
data: {name: ogbn-papers100M}
model: {name: sign, order: 3, layers: 2, hidden: 512, dropout: 0.3}
train: {epochs: 100, lr: 0.001, batch_size: 50000, hop_rows: labelled}
