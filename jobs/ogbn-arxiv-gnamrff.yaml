# The settings of the G-NAMRFF paper.
data: {name: ogbn-arxiv}
model: {name: gnamrff, form: paper, order: 4, frequencies: 100, bandwidth: 3.4}
train: {epochs: 1000, lr: 0.052, weight_decay: 1.3e-4, optimizer: adamw}
