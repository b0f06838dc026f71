"""Steps whose names cannot be read, or were never seen. The program is tests/workloads/unknown_kinds.c."""

from pathlib import Path

from harness import Workload, attach, heapstep, record, record_live, start_waiting, state_of, wait_until

PROGRAM = Workload("unknown_kinds.c")
NAMED = ["--heap", "exact", "--step", "serve", "--step-name", "str(*arg0)"]


def counts(report, key="count"):
    return {step["kind"]: step[key] for step in report["steps"] if step[key]}


def check(recording, budget, status):
    return heapstep("check", recording.trace, "--max", budget, status=status)


def test_a_name_that_cannot_be_read_fails_its_sources_budgets_and_an_id_does_not():
    numbers = ["--step", "by_number", "--step-name", "(int32)*arg0", "--step", "with_id", "--step-id", "*arg0"]
    recording = record(PROGRAM, "unreadable", options=NAMED + numbers)
    assert counts(recording.report) == {"/home": 2, "marked": 2, "2": 1, "with_id": 1, "(unreadable)": 3}
    for source, kind in ("serve", "/home"), ("by_number", "2"), ("markers", "marked"):
        assert f"names of some steps of '{source}' could not be read" in " ".join(recording.stderr.split())
        check(recording, f"{kind}:count=100", 2)
    assert any("ids of some steps of 'with_id'" in text for text in recording.report["quality"]["warnings"])
    check(recording, "with_id:count=100", 0)


def test_attaching_inside_steps_invents_no_kind():
    report = record_live(PROGRAM, "inside", options=[*NAMED, "--step", "usdt:shop:start..done"]).report
    assert {step["kind"] for step in report["steps"]} == {"/home", "marked", "shop:start", "(no step)"}
    assert counts(report) == {"/home": 1, "marked": 1, "shop:start": 1}
    assert counts(report, "unopened") == {"shop:start": 1, "(no step)": 2}


def test_a_hung_step_of_unknown_kind_fails_every_budget_of_its_source():
    target = start_waiting(PROGRAM, "hung")
    tids = [int(task.name) for task in Path(f"/proc/{target.pid}/task").iterdir()]
    wait_until(lambda: all(state_of(tid) == "S" for tid in tids), "both threads to sleep")
    recording = attach(target.pid, NAMED)
    target.send()
    target.wait_for("done")
    recording.stop()
    assert [(step["kind"], step["began_earlier"]) for step in recording.report["open_steps"]] == [("serve", True)]
    refusal = check(recording, "/home:max_ns=1000s", 2)
    assert "may be of this kind" in " ".join((refusal.stdout + refusal.stderr).split())
    check(recording, "marked:max_ns=1000s", 0)
