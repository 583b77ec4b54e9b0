"""A success and a failure on a worker that is a job, which is then cancelled."""

import subprocess

from dask.distributed import Client
from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    with SLURMCluster(cores=1, memory="1GB", walltime="00:05:00", account="physics", nanny=False,
                      log_directory="logs",
                      scheduler_options={"host": "127.0.0.1", "dashboard": False,
                                         "dashboard_address": "127.0.0.1:0"}) as cluster:
        cluster.scale(jobs=1)
        with Client(cluster) as client:
            print("success:", client.gather(client.map(pow, [2, 3], [2, 2])))
            error = client.submit(divmod, 1, 0).exception()
            print("failure:", isinstance(error, ZeroDivisionError))
            (job,) = (worker.job_id for worker in cluster.workers.values())
    subprocess.run(["ramify", "wait", job], stderr=subprocess.DEVNULL)
    state = subprocess.check_output(["sacct", "-nXP", "-j", job, "-o", "State"], text=True)
    print("cancel:", state.strip())
