# The recipe of ogbl-ddi-gae-large, at a size for two cores.
data: {name: ogbl-ddi}
model: {name: gae, hidden: 256, decoder_layers: 4, dropout: 0.3}
train: {epochs: 100, lr: 0.003, batch_size: 8192, plateau: 15, checkpoint_every: 5}
