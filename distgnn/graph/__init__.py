"""The graph as models see it, on one worker or spread over many."""
