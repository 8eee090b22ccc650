# pubmed-gnamrff, for each M.
data: {name: pubmed}
model: {name: gnamrff, form: paper, order: 7, frequencies: 20, bandwidth: 1.68}
train: {epochs: 100, lr: 0.112, weight_decay: 4.2e-3, eval_every: 2, runs: 5}
search:
  grid: {model.frequencies: [2, 5, 10, 20, 50, 100, 200]}
