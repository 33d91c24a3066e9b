"""Changes to a classifier through people's labels: suggest, review, add, hold out, refit and compare."""
