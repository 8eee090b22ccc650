data: {name: ogbl-ddi}
model: {name: ease}
