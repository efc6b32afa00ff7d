"""`passoff dev`: Redis, a gateway and a worker as processes on this machine."""
