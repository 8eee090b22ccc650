# G-NAMRFF on a small generated graph.
data: {name: demo}
model: {name: gnamrff}
train: {epochs: 100}
