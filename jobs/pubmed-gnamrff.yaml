# The best of 24 trials of `distgnn tune`, by validation score over three seeds. The paper has
# order 5, frequencies 100 and bandwidth 3.8, and trains for 1,000 epochs with AdamW, lr 0.0027 and
# weight_decay 4e-4.
data: {name: pubmed}
model: {name: gnamrff, form: paper, order: 7, frequencies: 20, bandwidth: 1.68}
train: {epochs: 100, lr: 0.112, weight_decay: 4.2e-3, eval_every: 2}
