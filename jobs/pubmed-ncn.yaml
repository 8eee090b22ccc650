task: link
data: {name: pubmed}
model: {name: gcn, layers: 1, hidden: 128, input_dropout: 0.4, dropout: 0.05, decoder: ncn}
train: {epochs: 60, lr: 0.01, batch_size: 2048}
