"""A success, a failure, a cancel, and a job that saves its state and requeues itself."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import submitit


def wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.05)


def sleep_after_touching(name: str) -> None:
    Path(name).touch()
    time.sleep(1000)


class Training(submitit.helpers.Checkpointable):
    """Its second run returns the state that its first run saved."""

    def __init__(self) -> None:
        self.epoch = 0

    def __call__(self) -> int:
        if self.epoch == 0:
            self.epoch = 7
            sleep_after_touching("training")
        return self.epoch


executor = submitit.AutoExecutor(folder="logs/%j", cluster="slurm")
executor.update_parameters(timeout_min=5, mem_gb=1, cpus_per_task=1, slurm_account="physics")
training = executor.submit(Training())
squares = executor.map_array(pow, [2, 3], [2, 2])
failing = executor.submit(divmod, 1, 0)
sleeping = executor.submit(sleep_after_touching, "sleeping")

wait_until(Path("training").exists)
subprocess.run(["scancel", training.job_id, "--signal", "USR2"], check=True)
wait_until(Path("sleeping").exists)
sleeping.cancel()

print("success:", [job.result() for job in squares])
print("failure:", "ZeroDivisionError" in str(failing.exception()))
wait_until(lambda: sleeping.done(force_check=True))
print("cancel:", sleeping.state)
print("requeue:", training.result())
