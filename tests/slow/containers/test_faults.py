from tests.slow.containers.engine import containers, docker
from tests.support.stack import wait_for

pytestmark = containers("checkout")


def test_every_job_finishes_when_a_busy_worker_is_killed_stopped_or_cut_off(compose):
    compose.up(workers=2, STAND_IN_SECONDS="0.1", PASSOFF_LEASE="4")
    victim = compose.containers("worker")[0]["Id"]

    def healthy():
        return all(each["State"]["Health"]["Status"] == "healthy" for each in compose.containers("worker"))

    for fault, cure in [
        (["kill"], ["start"]),
        (["stop"], ["start"]),
        (["network", "disconnect", compose.network], ["network", "connect", compose.network]),
    ]:
        jobs = [compose.post("signup", name=fault[0], email=f"visitor{n}@example.com") for n in range(30)]
        wait_for(lambda: compose.checkup(jobs[-1])["current_step"] >= 1)  # noqa: B023
        docker(*fault, victim)
        checkups = [compose.ended(job) for job in jobs]
        assert {(each["status"], len(each["result"]["partner_ids"])) for each in checkups} == {("finished", 60)}
        assert {each["attempt"] for each in checkups} == {1, 2}, f"{fault}: the victim was busy"
        if fault == ["stop"]:
            assert docker("inspect", "--format", "{{.State.ExitCode}}", victim).strip() == "0"
        docker(*cure, victim)
        wait_for(healthy, timeout=60)
