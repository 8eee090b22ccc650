# LRGA over cached hops: no partition and no halo.
data: {name: ogbn-products}
model:
  name: sign
  order: 5
  layers: 2
  hidden: 256
  hop_attention: true
  lrga_rank: 50
  dropout: 0.3
  input_dropout: 0.1
train: {epochs: 300, lr: 0.001, batch_size: 8192, eval_every: 10}
