# mutagenicity-gnamrff, for each R.
data: {name: mutagenicity, folds: 10}
model: {name: gnamrff, form: paper, order: 2, frequencies: 30, bandwidth: 0.12}
train: {epochs: 16, lr: 0.003}
search:
  grid: {model.order: [0, 1, 2, 3, 4, 5, 6, 7]}
