"""The worker: a parent that keeps the leases (`parent`), and a child that runs the jobs (`child`, `engine`)."""
