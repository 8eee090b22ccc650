"""One reader per format, to one `Dataset`; known sets and their downloads; splits."""
