task: link
data: {name: cora}
model: {name: gcn, layers: 1, hidden: 256, input_dropout: 0.7, dropout: 0.1, decoder: ncn}
train: {epochs: 40, lr: 0.003, batch_size: 1024}
