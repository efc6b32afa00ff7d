"""Jobs under a storm of faults, judged by a ledger outside Redis."""
