"""Starting a job's workers: in this process, on Ray, or under torchrun."""
