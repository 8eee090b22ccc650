# pubmed-gnamrff, for each R.
data: {name: pubmed}
model: {name: gnamrff, form: paper, order: 7, frequencies: 20, bandwidth: 1.68}
train: {epochs: 100, lr: 0.112, weight_decay: 4.2e-3, eval_every: 2, runs: 5}
search:
  grid: {model.order: [0, 1, 2, 3, 4, 5, 6, 7, 9, 12]}
