data: {name: ogbl-ddi}
model:
  name: gcn
  layers: 2
  hidden: 256
  dropout: 0.5
  lrga_rank: 50
  lrga_skip: false
  embedding: 256
  decoder_layers: 2
train: {epochs: 200, lr: 0.005, batch_size: 65536, clip: 1, checkpoint_every: 5}
