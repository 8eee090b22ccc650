# The published sizes, which call for a GPU.
data: {name: ogbl-ppa}
model: {name: gae, hidden: 512, embedding: 512, decoder_layers: 5, dropout: 0.2}
train: {epochs: 500, batch_size: 65536, negatives: 3, hide_edges: false, checkpoint_every: 1}
