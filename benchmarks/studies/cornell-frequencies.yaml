# cornell-gnamrff, for each M.
data: {name: cornell}
model: {name: gnamrff, form: paper, order: 7, frequencies: 100, bandwidth: 3.38}
train: {epochs: 100, lr: 0.188, weight_decay: 2.29e-4, eval_every: 2, runs: 10}
search:
  grid: {model.frequencies: [2, 5, 10, 20, 50, 100, 200]}
