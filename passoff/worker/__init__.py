"""The worker: a `supervisor` that renews the leases, and a `job_process` that claims and runs the jobs."""
