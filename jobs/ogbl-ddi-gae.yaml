# The published sizes, which call for a GPU.
data: {name: ogbl-ddi}
model: {name: gae, hidden: 1024, decoder_layers: 8, dropout: 0.6}
train: {epochs: 500, batch_size: 8192, checkpoint_every: 5}
