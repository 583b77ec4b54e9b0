"""A success and a failure in a block that is a job, which is then cancelled."""

import time

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def divide(dividend: int, divisor: int) -> int:
    return dividend // divisor


if __name__ == "__main__":
    provider = SlurmProvider(account="physics", walltime="00:05:00", launcher=SrunLauncher(),
                             init_blocks=1, max_blocks=1)
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1,
                                      provider=provider)
    with parsl.load(parsl.Config(executors=[executor], strategy="none", strategy_period=0.2)):
        print("success:", [divide(8, 2).result(), divide(18, 2).result()])
        print("failure:", isinstance(divide(1, 0).exception(), ZeroDivisionError))
        (job,) = provider.resources
        assert provider.status([job])[0].state.name == "RUNNING"
    # Parsl has cancelled the job, and has marked it so. This makes it ask sacct again.
    provider.resources[job]["status"] = parsl.jobs.states.JobStatus(
        parsl.jobs.states.JobState.RUNNING)
    while not (status := provider.status([job])[0]).terminal:
        time.sleep(0.05)
    print("cancel:", status.state.name)
