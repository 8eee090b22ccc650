# The best of 20 trials of `distgnn tune`, by validation score over the ten splits. The paper has
# order 6 and bandwidth 2.9, and trains for 1,000 epochs with AdamW, lr 0.073 and weight_decay 3.7e-4.
data: {name: cornell}
model: {name: gnamrff, form: paper, order: 7, frequencies: 100, bandwidth: 3.38}
train: {epochs: 100, lr: 0.188, weight_decay: 2.29e-4, eval_every: 2}
