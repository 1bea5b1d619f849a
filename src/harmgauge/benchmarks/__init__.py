"""Each published benchmark in one place: its suites, its judge, its files and its deviations."""
