# Chosen on validation. The paper has order 5, frequencies 50 and bandwidth 1.7, and trains for
# 1,000 epochs with AdamW, lr 0.0029 and weight_decay 2.5e-5.
data: {name: ptc, folds: 10}
model: {name: gnamrff, form: paper, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 20, lr: 0.001, batch_size: 32, eval_every: 5}
