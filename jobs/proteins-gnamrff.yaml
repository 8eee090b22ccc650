# Chosen on validation. The paper has order 5, frequencies 50 and bandwidth 1.9, and trains for
# 1,000 epochs with AdamW, lr 0.0032 and weight_decay 5e-3.
data: {name: proteins, folds: 10}
model: {name: gnamrff, form: paper, order: 3, frequencies: 30, bandwidth: 1.5}
train: {epochs: 15, lr: 0.001, batch_size: 64}
