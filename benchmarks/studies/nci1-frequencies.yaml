# nci1-gnamrff, for each M.
data: {name: nci1, folds: 10}
model: {name: gnamrff, form: paper, order: 2, frequencies: 30, bandwidth: 0.12}
train: {epochs: 16, lr: 0.003}
search:
  grid: {model.frequencies: [2, 5, 10, 20, 50, 100, 200]}
