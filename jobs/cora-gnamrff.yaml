# The model is the paper's. Its AdamW settings (lr 0.018, decay 2.4e-4) do worse on validation.
data: {name: cora}
model: {name: gnamrff, order: 7, frequencies: 100, bandwidth: 2.2}
train: {epochs: 100, lr: 0.003, weight_decay: 3e-4}
