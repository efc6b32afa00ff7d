"""Reads the ledger. A handler notes each time a step `ran`, and each value that it `saw` come back recorded."""

from collections import Counter, defaultdict


def judge(ledger, visitors):
    by_job = defaultdict(list)
    for entry in ledger:
        by_job[entry["job"]].append(entry)
    repeated = wrong = 0
    for job, entries in by_job.items():
        repeated += _repeats(entries)
        checkup = visitors.ended.get(job)
        wrong += bool(checkup) and not _is_right(checkup, visitors.accepted[job], entries)
    runs = Counter((entry["job"], entry["step"]) for entry in ledger if entry["mark"] == "ran")
    facts = {
        "jobs accepted": len(visitors.accepted),
        "steps": len(runs),
        "steps in flight that ran again": runs.total() - len(runs),
    }
    return facts, {
        "accepted jobs lost": len(visitors.accepted.keys() - visitors.ended.keys()),
        "jobs that nobody was told of": len(by_job.keys() - visitors.accepted.keys()),
        "recorded steps repeated": repeated,
        "wrong results": wrong,
        "bars that moved back": visitors.moved_back,
    }


def _repeats(entries):
    """An attempt that has been overtaken may run one more step: its step in flight."""
    recorded_by, newest, late, repeats = {}, 0, Counter(), 0
    for entry in entries:
        step, attempt = entry["step"], entry["attempt"]
        newest = max(newest, attempt)
        if entry["mark"] == "saw":
            recorded_by[step] = min(attempt, recorded_by.get(step, attempt))
        elif attempt < newest:
            late[attempt] += 1
            repeats += late[attempt] > 1
        else:
            repeats += step in recorded_by
    return repeats


def _is_right(checkup, number, entries):
    """Every attempt saw, for each step, the one value that is in the result."""
    result = checkup["result"]
    if checkup["status"] != "finished" or result["number"] != number:
        return False
    seen = {(entry["step"], entry["value"]) for entry in entries if entry["mark"] == "saw"}
    return seen == set(enumerate(result["values"]))
