"""Events of three or more sets: their queries, labels, features and histories."""
