import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from passoff.store import closing, control
from tests.slow.chaos.faults import Faults
from tests.slow.chaos.verdict import judge, judge_history, judge_orders, judge_waits
from tests.slow.chaos.visitors import Visitors
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.stack import Stack, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
LEASE = 1.5
GUARD = "and job.state.execution == execution"


def remove_guard(stack):
    """Has the stack's processes import a copy of Passoff that lets any attempt write."""
    stack.use_edited("store/lua/jobs.lua", GUARD, "")


def _problems(stack):
    """Reads the dashboard's list as an operator would, and marks each job as dealt with."""
    found = {}
    while rows := stack.in_store(lambda store: store.call(closing.summary()))["jobs"]:
        for row in rows:
            found[row["id"]] = row["problem"]
            stack.in_store(lambda store, row=row: control.dismiss(store, row["id"]))
    return found


def run_chaos(seed, jobs, faults, guard=True):
    """The seed fixes the jobs and the order of faults. Where each one lands is up to the machine."""
    chance = random.Random(seed)
    with ExitStack() as exits:
        database = exits.enter_context(Postgres())
        stack = exits.enter_context(Stack(quiet=True, PASSOFF_LEASE=str(LEASE), PASSOFF_HISTORY=database.url))
        # So small that most jobs have to leave it. The option outlasts a restart.
        stack.redis.command += ["--maxmemory", str(size := 12_000_000)]
        stack.redis.client.config_set("maxmemory", size)
        stack.redis.client.set("ballast", bytes(size // 4), ex=86400)
        if not guard:
            remove_guard(stack)
        proxies = [exits.enter_context(Proxy(stack.redis.port)) for _ in range(5)]
        for proxy in proxies[:3]:
            stack.worker(FUNCTIONS, "--processes", 2, wait=False, PASSOFF_REDIS_URL=proxy.url)
        for proxy in proxies[3:]:
            stack.gateway(wait=False, PASSOFF_REDIS_URL=proxy.url)
        for process in (*stack.workers, *stack.gateways):
            process.wait_ready()

        visitors = Visitors(stack, seed)
        threads = [
            threading.Thread(target=work, daemon=True) for work in (visitors.post, visitors.watch, visitors.come_back)
        ]
        for thread in threads:
            thread.start()
        kinds, dealt = Faults(stack, proxies, LEASE, database).kinds, Counter()
        deck = [kind for _ in range(faults) for kind in chance.sample(kinds, len(kinds))][:faults]
        try:
            for count, fault in enumerate(deck, 1):
                victim = chance.randrange(3)
                stack.workers[victim].wait_ready()
                visitors.allowed = jobs * count // faults
                time.sleep(chance.uniform(0.2, 0.8))
                fault(victim)
                dealt[f"faults: {fault.__name__}"] += 1
            with suppress(AssertionError):
                wait_for(lambda: len(visitors.ended) == jobs, timeout=120 if guard else 30)
                wait_for(lambda: not stack.redis.client.zcount("passoff:closing", 0, 0))
        finally:
            visitors.done = True
        for thread in threads:
            thread.join()
        facts, violations = judge(stack.ledger(), visitors)
        order_facts, order_violations = judge_orders(stack.ledger(), visitors, _problems(stack))
        facts, violations = facts | order_facts, violations | order_violations
        history_facts, history_violations = judge_history(stack, visitors)
        facts, violations = facts | history_facts, violations | history_violations
        wait_facts, wait_violations = judge_waits(stack, visitors)
        facts, violations = facts | wait_facts, violations | wait_violations
        violations["posts never accepted"] = jobs - len(visitors.accepted)
        if any(violations.values()):
            # The broken state would also fail the check for leaked keys, and hide the verdict.
            stack.redis.kill()
        return dict(sorted(dealt.items())) | facts, violations
