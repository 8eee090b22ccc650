"""What a weekly job costs: training on from last week, and scoring a few nodes."""
