"""What runs show: their rates, how two differ, trends, and how far a grader can be trusted."""
