# A success, a failure and a cancel, with the template that batchtools ships.
library(batchtools)
options(batchtools.verbose = FALSE, batchtools.progress = FALSE)

registry <- makeRegistry("registry", conf.file = NA)
registry$cluster.functions <- makeClusterFunctionsSlurm("slurm-simple", scheduler.latency = 0)
work <- function(x) {
  if (x == 0) stop("no square")
  if (x < 0) Sys.sleep(1000)
  x^2
}
invisible(batchMap(work, x = c(2, 3, 0, -1)))
resources <- list(walltime = 300, memory = 1024, ncpus = 1)
# The first two jobs are the tasks of an array.
submitJobs(data.frame(job.id = 1:2, chunk = 1), c(resources, chunks.as.arrayjobs = TRUE))
submitJobs(3:4, resources)

invisible(waitForJobs(1:3, sleep = 0.2))
cat(sprintf("success: [%s]\n", toString(unlist(reduceResultsList(1:2)))))
cat("failure:", if (identical(findErrors()$job.id, 3L)) "True\n" else "False\n")
while (nrow(findRunning(4)) == 0) Sys.sleep(0.1)
killed <- killJobs(4)
while (nrow(findOnSystem()) > 0) Sys.sleep(0.1)
invisible(system2("ramify", c("wait", killed$batch.id), stderr = FALSE))
state <- system2("sacct", c("-nXP -o State -j", killed$batch.id), stdout = TRUE)
cat(sprintf("cancel: %s\n", state))
