# The settings of the G-NAMRFF paper.
data: {name: ogbn-products}
model: {name: gnamrff, form: paper, order: 5, frequencies: 40, bandwidth: 2.3}
train: {epochs: 1000, lr: 0.029, weight_decay: 5e-4, optimizer: adamw, eval_every: 10}
