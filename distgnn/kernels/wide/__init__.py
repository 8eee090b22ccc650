"""G-NAMRFF on the CPU, for features that are many and mostly 0."""
