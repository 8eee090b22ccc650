task: link
data: {name: cora}
model:
  name: gcn
  layers: 1
  hidden: 256
  input_dropout: 0.6
  dropout: 0
  decoder: ncn
  decoder_layers: 2
train: {epochs: 30, lr: 0.003, weight_decay: 1e-4, batch_size: 1024}
