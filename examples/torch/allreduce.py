"""Fits y = 3x on data that is spread over the ranks, averaging the gradient by an all-reduce at each step.

Usage: torchrun ... allreduce.py [STEPS [SECONDS_PER_STEP]]
"""
import sys
import time

import torch
import torch.distributed as dist

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 50
pause = float(sys.argv[2]) if len(sys.argv) > 2 else 0

dist.init_process_group("gloo")  # "nccl" for tensors on GPUs
rank, size = dist.get_rank(), dist.get_world_size()

# Each rank's own data says another slope. Only their mean is 3.
x = torch.ones(4)
y = (3 + rank - (size - 1) / 2) * x
slope = torch.zeros(1, requires_grad=True)

for step in range(1, steps + 1):
    (gradient,) = torch.autograd.grad(((slope * x - y) ** 2).mean(), slope)
    dist.all_reduce(gradient)
    with torch.no_grad():
        slope -= 0.25 * gradient / size
    if rank == 0:
        print(f"step {step}", flush=True)
    time.sleep(pause)

print(f"rank {rank} of {size}: slope {slope.item():.3f}", flush=True)
dist.destroy_process_group()
