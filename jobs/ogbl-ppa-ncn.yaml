data: {name: ogbl-ppa}
model: {name: gcn, layers: 3, hidden: 64, dropout: 0, decoder: ncn}
train: {epochs: 20, lr: 0.001, batch_size: 65536, clip: 1, checkpoint_every: 1}
