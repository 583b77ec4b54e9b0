"""Trains a small model with PyTorch's DDP over gloo, and resumes from its checkpoint.

With the argument 'disturbed', attempt 0 stops at step 10 for the test to take a host away, and in
attempt 1 the data loader of rank 2 hangs at step 20.
"""

import hashlib
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

STEPS, BATCH = 30, 8
rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
disturbance = attempt if sys.argv[1:] == ["disturbed"] else None


class Samples(Dataset):
    def __getitem__(self, index):
        if disturbance == 1 and rank == 2 and index == 20 * BATCH:
            time.sleep(1000)
        sample = torch.randn(16, generator=torch.Generator().manual_seed(1000 * rank + index))
        return sample, sample.sum(0, keepdim=True)


dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
first = 0
if os.path.exists("checkpoint"):
    first, weights, momenta = torch.load("checkpoint")
    model.load_state_dict(weights)
    optimizer.load_state_dict(momenta)
# Without this, DDP orders its sums anew after the first step of each attempt.
parallel = DistributedDataParallel(model, find_unused_parameters=True)

loader = DataLoader(Samples(), BATCH, sampler=range(first * BATCH, STEPS * BATCH))
for step, (inputs, targets) in enumerate(loader, first + 1):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(parallel(inputs), targets).backward()
    optimizer.step()
    if rank == 0 and step % 4 == 0:
        torch.save((step, model.state_dict(), optimizer.state_dict()), "checkpoint.new")
        os.replace("checkpoint.new", "checkpoint")
    while disturbance == 0 and step == 10:
        print("step 10", flush=True)
        time.sleep(0.5)

weights = torch.cat([each.detach().flatten() for each in model.parameters()])
print("weights", hashlib.sha256(repr(weights.tolist()).encode()).hexdigest(), flush=True)
dist.destroy_process_group()
