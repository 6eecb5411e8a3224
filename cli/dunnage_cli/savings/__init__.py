"""Works out what a cluster costs, and what it would cost once the planner has nothing to move."""
