# The best of 30 trials of `distgnn tune`, by validation score. The paper has bandwidth 2.2, and
# trains for 1,000 epochs with AdamW, lr 0.018 and weight_decay 2.4e-4.
data: {name: cora}
model: {name: gnamrff, form: paper, order: 7, frequencies: 100, bandwidth: 2.91}
train: {epochs: 100, lr: 0.189, weight_decay: 2.96e-4}
