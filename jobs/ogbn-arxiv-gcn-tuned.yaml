# The network and settings of Luo, Shi and Wu, "Classic GNNs are Strong Baselines".
data: {name: ogbn-arxiv}
model:
  name: gcn
  layers: 5
  hidden: 512
  skip: true
  linear_head: true
  dropout: 0.5
  input_dropout: 0.15
train: {epochs: 2000, lr: 5e-4, weight_decay: 5e-4}
