# The best of 20 trials of `distgnn tune`, by validation score over two seeds. The paper has order 5
# and bandwidth 2.5, and trains for 1,000 epochs with AdamW, lr 0.051 and weight_decay 3.1e-4.
data: {name: citeseer}
model: {name: gnamrff, form: paper, order: 7, frequencies: 100, bandwidth: 1.34}
train: {epochs: 60, lr: 0.0533, weight_decay: 8.81e-3, eval_every: 2}
