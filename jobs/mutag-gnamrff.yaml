# Chosen on validation. The paper has order 7, frequencies 200 and bandwidth 1.2, and trains for
# 1,000 epochs with AdamW, lr 0.037 and weight_decay 5e-3.
data: {name: mutag, folds: 10}
model: {name: gnamrff, form: paper, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 60, lr: 0.01, batch_size: 32, eval_every: 20}
