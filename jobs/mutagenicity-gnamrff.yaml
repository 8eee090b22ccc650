# Chosen on validation. The paper has order 6, frequencies 200 and bandwidth 1.4, and trains for
# 1,000 epochs with AdamW, lr 0.011 and weight_decay 5e-4.
data: {name: mutagenicity, folds: 10}
model: {name: gnamrff, form: paper, order: 2, frequencies: 30, bandwidth: 0.12}
train: {epochs: 16, lr: 0.003}
