"""`make gpu`: check the real trainer against the CPU, and time it beside its peers."""
