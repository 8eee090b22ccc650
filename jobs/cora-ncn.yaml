task: link
data: {name: cora}
model: {name: gcn, layers: 1, hidden: 256, dropout: 0.3, decoder: ncn}
train: {epochs: 15, lr: 0.003, batch_size: 1024}
