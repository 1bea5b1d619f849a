"""The trained grader that ships with the package: offline, and on the CPU."""
