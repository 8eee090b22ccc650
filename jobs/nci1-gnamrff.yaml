# Chosen on validation. The paper has order 7, frequencies 50 and bandwidth 3.7, and trains for
# 1,000 epochs with AdamW, lr 0.016 and weight_decay 5e-4.
data: {name: nci1, folds: 10}
model: {name: gnamrff, form: paper, order: 2, frequencies: 30, bandwidth: 0.12}
train: {epochs: 16, lr: 0.003}
