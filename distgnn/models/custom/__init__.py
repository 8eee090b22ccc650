"""A user's own `nn.Module`: finding it, running it exactly, and refusing what cannot be."""
