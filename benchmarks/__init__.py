"""distgnn beside its peers: the same models and threads, each in a process of its own."""
