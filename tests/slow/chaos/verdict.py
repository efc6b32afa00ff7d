"""Reads the ledger. A handler notes each time a step `ran`, and each value that it `saw` come back recorded."""

from collections import Counter, defaultdict

from passoff.model.checkup import UNEXPECTED
from tests.support.history import sql
from tests.support.stack import wait_for

PARTS = ["charge", "reserve", "book"]


def judge(ledger, visitors):
    by_job, ticks = defaultdict(list), defaultdict(set)
    for entry in (entry for entry in ledger if entry["mark"] not in ("order", "wait")):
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
        "jobs that crash their process": len(visitors.crashing),
        "steps in flight that ran again": runs.total() - len(runs),
    }
    return facts, {
        "accepted jobs lost": len(visitors.accepted.keys() - visitors.ended.keys()),
        "jobs that nobody was told of": len(by_job.keys() - visitors.accepted.keys()),
        "recorded steps repeated": repeated,
        "jobs that ran early": early,
        "ticks that made two jobs": sum(len(jobs) > 1 for jobs in ticks.values()),
        "wrong results": wrong,
        "jobs that crash and did not fail": sum(
            visitors.ended[job]["status"] != "failed" for job in visitors.crashing & visitors.ended.keys()
        ),
        "bars that moved back": visitors.moved_back,
    }


def judge_orders(ledger, visitors, problems):
    """The other systems know a repeat by its key, so only the first of each deed counts."""
    deeds, facts, violations = defaultdict(dict), Counter(), Counter()
    for entry in (entry for entry in ledger if entry["mark"] == "order"):
        deeds[entry["job"]].setdefault(entry["did"])
    for job in visitors.orders & visitors.ended.keys():
        checkup, did = visitors.ended[job], list(deeds[job])
        status, problem = checkup["status"], problems.get(job, "")
        done, undone = [part for part in PARTS if part in did], [deed[2:] for deed in did if deed[:2] == "un"]
        # A worker that died in a step cannot say what became of it. The operator is told which step to look at.
        unknown = [part for part in PARTS if f"{part!r} was cut off" in problem]
        violations["orders that failed for another's crash"] += checkup["error"] == {"message": UNEXPECTED}
        if status == "finished":
            facts["orders complete"] += 1
            violations["orders left in part"] += done != PARTS or bool(undone)
            violations["healthy orders that ran their cleanup early"] += "leave early" in did
        else:
            end = "timed out" if "timeout" in str(checkup["error"]) else status
            facts[f"orders {end} and undone"] += not unknown
            facts["orders undone but for a step that was cut off, and put before the operator"] += bool(unknown)
            violations["orders left in part"] += undone != [part for part in reversed(done) if part not in unknown]
        violations["orders with a wrong `undo`"] += (checkup.get("undo") == "failed") != bool(unknown)
        violations["orders with another problem"] += bool(problem) and not unknown
        violations["orders never released"] += "reserve" in did and "release" not in did
        violations["orders with no `on_end`, or a wrong one"] += [d for d in did if d[:3] == "end"] != [
            f"end as {status}"
        ]
    return dict(sorted(facts.items())), dict(violations)


def judge_waits(stack, visitors):
    """A signal whose sender never heard back may have won or not."""
    saw, facts, violations = defaultdict(set), Counter(), Counter()
    for entry in (entry for entry in stack.ledger() if entry["mark"] == "wait"):
        saw[entry["job"]].add(entry["saw"])
    for job in visitors.waiting & visitors.ended.keys():
        reply, word = visitors.replies.get(job), (visitors.ended[job]["result"] or "")
        word = word[: len(word) // 2]
        facts["waits that timed out" if word == "nobody" else "waits that got their signal"] += 1
        violations["acknowledged signals lost"] += reply == "acknowledged" and word != "somebody"
        violations["late signals that counted"] += reply == "late" and word != "nobody"
        violations["waits with two winners, or a wrong call"] += saw[job] != {word}
        text = stack.http.get(f"/checkup/{job}?text=1").json().get("text", {})
        violations["wrong streamed texts"] += text.get("text") != word
    return dict(sorted(facts.items())), dict(violations)


def judge_history(stack, visitors):
    stack.gateways[0].wait_ready()
    wait_for(lambda: stack.http.get("/jobs?limit=1").status_code == 200)
    wait_for(lambda: not stack.redis.client.exists("passoff:uncopied", "passoff:copying"))
    [(rows, counted)] = sql(stack, "SELECT (SELECT count(*) FROM passoff_jobs), sum(count) FROM passoff_counts")
    copies = dict(sql(stack, "SELECT id, status FROM passoff_jobs"))
    left = sum(not stack.redis.client.exists(f"rq:job:{job}") for job in visitors.ended)
    missing = sum(stack.http.get(f"/checkup/{job}").status_code != 200 for job in visitors.accepted)
    return {"jobs that left Redis": left}, {
        "404s for accepted jobs": visitors.missing + missing,
        "ended jobs that changed": visitors.changed,
        "repeats that made a second job": visitors.second_jobs,
        "ended jobs with no copy, or a wrong one": sum(
            copies.get(job) != checkup["status"] for job, checkup in visitors.ended.items()
        ),
        "copies counted twice or never": abs(rows - int(counted)),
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
