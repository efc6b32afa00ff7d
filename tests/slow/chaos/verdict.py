"""Reads the ledger. A handler notes each time a step `ran`, and each value that it `saw` come back recorded."""

from collections import Counter, defaultdict


def judge(ledger, visitors):
    by_job, ticks = defaultdict(list), defaultdict(set)
    for entry in ledger:
        if entry["mark"] == "tick":
            ticks[entry["period"]].add(entry["job"])
        else:
            by_job[entry["job"]].append(entry)
    repeated = wrong = early = 0
    for job, entries in by_job.items():
        repeated += _repeats([entry for entry in entries if entry["mark"] != "item"]) + _item_repeats(entries)
        early += job in visitors.accepted and entries[0]["at"] < visitors.not_before[visitors.accepted[job]]
        checkup = visitors.ended.get(job)
        wrong += bool(checkup) and not _is_right(checkup, visitors.accepted[job], entries)
    runs = Counter((entry["job"], entry["step"]) for entry in ledger if entry["mark"] in ("ran", "item"))
    facts = {
        "jobs accepted": len(visitors.accepted),
        "steps and items": len(runs),
        "cron ticks": len(ticks),
        "steps in flight that ran again": runs.total() - len(runs),
    }
    return facts, {
        "accepted jobs lost": len(visitors.accepted.keys() - visitors.ended.keys()),
        "jobs that nobody was told of": len(by_job.keys() - visitors.accepted.keys()),
        "recorded steps repeated": repeated,
        "jobs that ran early": early,
        "ticks that made two jobs": sum(len(jobs) > 1 for jobs in ticks.values()),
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


def _item_repeats(entries):
    """An item stays with the fork that took it, and a process goes on to the next only once it is recorded."""
    forks, by_process = defaultdict(set), defaultdict(list)
    for entry in entries:
        if entry["mark"] == "item":
            forks[entry["step"]].add(entry["fork"])
            by_process[entry["fork"], entry["pid"]].append(entry["step"])
    return sum(len(each) > 1 for each in forks.values()) + sum(steps != sorted(steps) for steps in by_process.values())


def _is_right(checkup, number, entries):
    """Every attempt saw, for each step, the one value that is in the result."""
    result = checkup["result"]
    if checkup["status"] != "finished" or result["number"] != number:
        return False
    seen = {(entry["step"], entry["value"]) for entry in entries if entry["mark"] == "saw"}
    made = {(entry["step"], entry["value"]) for entry in entries if entry["mark"] == "item"}
    return seen == set(enumerate(result["values"])) and (not made or seen <= made)
