"""`model.name: auto`: a race between a task's candidates, whose winner becomes an ordinary run."""
