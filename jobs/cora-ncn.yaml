task: link
data: {name: cora}
model:
  name: gcn
  layers: 1
  hidden: 256
  input_dropout: 0.7
  dropout: 0.5
  decoder: ncn
  decoder_layers: 2
train: {epochs: 100, lr: 0.003, batch_size: 1024}
