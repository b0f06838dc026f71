"""The agent puts hooks into a process only where a rule asks, and leaves none behind."""

import signal

import pytest
from cgroups import move
from fleet import Agent, read_folder, rule, total, write_config
from harness import wait_until
from hooks import Service, changed_code, hook_mappings


def allocated(service):
    samples = [sample for sample in read_folder() if sample.labels["service_name"] == service]
    return total(samples, "alloc_space", "site_small")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_rule_with_hooks_keeps_its_heap_through_a_reload(cgroup, ending):
    services = {"hooked": Service(), "probed": Service()}
    for name, service in services.items():
        move(service.pid, cgroup / name)
    write_config(
        rule("hooked", cgroup / "hooked", heap_via="process", heap_interval=1),
        rule("probed", cgroup / "probed", heap="sampled", heap_interval=1),
    )
    agent = Agent()
    for _ in range(2):
        agent.wait_processes(2)
        services["hooked"].wait_for_hooks()
        ways = {("hooked", "process"): 1, ("probed", "uprobes"): 1}
        wait_until(lambda ways=ways: agent.series("heapstep_heap_processes") == ways, "both heaps")
        for service in services.values():
            service.do("small")
        agent.cut()
    wait_until(lambda: allocated("hooked") == allocated("probed") == 2000, "both profiles")
    services["hooked"].wait_for_hooks()
    assert not hook_mappings(services["probed"].pid)
    agent.signal(ending)
    wait_until(lambda: not changed_code(services["hooked"].pid), "the original code")
    services["hooked"].do("small").process.wait()


def test_the_stated_cost_includes_the_time_in_hooks(cgroup):
    def seconds_in_hooks():
        return total(read_folder(), "cpu", "[heapstep's hooks]") / 1e9

    service = Service()
    move(service.pid, cgroup)
    write_config(rule("hooked", cgroup, heap_via="process", heap_interval="1g"), interval="1s", wait_period=0)
    agent = Agent().wait_processes(1)
    service.wait_for_hooks().do("hot")
    wait_until(lambda: seconds_in_hooks() > 0.3, "samples in the hooks")
    service.do("calm")
    least = seconds_in_hooks()
    agent.wait_metric("heapstep_agent_probe_seconds_total", lambda value: value >= least)
