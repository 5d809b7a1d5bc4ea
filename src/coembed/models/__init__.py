"""Score models: from parameters to query and target vectors, and gradients back."""
