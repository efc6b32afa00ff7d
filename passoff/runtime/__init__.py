"""Running one attempt at a job: steps, their replay, and progress. Workers and `passoff.testing` share it."""
