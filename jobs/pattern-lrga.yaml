# GatedGCN starts slowly here: its mean over the neighbours hides their number.
data: {name: pattern}
model: {name: gatedgcn, layers: 4, hidden: 50, lrga_rank: 25, dropout: 0}
train: {epochs: 1000, lr: 0.001, plateau: 5, min_lr: 1e-5, checkpoint_every: 5}
