"""Runs on the nodes, under torchrun. Prints the time of an all-reduce for each size among the arguments."""

import os
import sys
import time

import torch
import torch.distributed as dist

ROUNDS = 10


def main() -> None:
    gpu = torch.cuda.is_available()
    if gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if gpu else "gloo")
    for size in map(int, sys.argv[1:]):
        values = torch.ones(max(1, size // 4), device="cuda" if gpu else "cpu")
        dist.all_reduce(values)
        if not bool((values == dist.get_world_size()).all()):
            sys.exit(f"Wrong values at {size} bytes")
        values.zero_()
        dist.barrier()
        started = time.perf_counter()
        for _ in range(ROUNDS):
            dist.all_reduce(values)
        if gpu:
            torch.cuda.synchronize()
        if dist.get_rank() == 0:
            print(f"{size} bytes {(time.perf_counter() - started) / ROUNDS * 1e6:.1f} us", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
