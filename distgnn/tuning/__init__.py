"""Hyperparameter search: which trials to run, one trial, and the folder of their results."""
