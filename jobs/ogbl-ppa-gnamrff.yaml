data: {name: ogbl-ppa}
model: {name: gnamrff, form: pairs, order: 2, frequencies: 50}
train: {epochs: 10, lr: 0.01, batch_size: 65536, checkpoint_every: 1}
