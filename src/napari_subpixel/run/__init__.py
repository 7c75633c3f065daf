"""From a checked job to its results: the plan, the one loop, and where the pictures go."""
