"""The models. Each has a config that says what it supports and needs, and that builds it."""
