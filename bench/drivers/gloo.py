# One rank of PyTorch's Gloo under measurement. The protocol and the method are described in ../job.js.
# torch.distributed.all_reduce works only in place, so Gloo is never charged for a separate output.
import ctypes
import os
import socket
import struct
import sys
import time

import torch
import torch.distributed as dist

path, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
torch.set_num_threads(1)
dist.init_process_group("gloo", store=dist.FileStore(f"{path}.store", size), rank=rank, world_size=size)


def repeat(data, calls):
    address, length = data.data_ptr(), data.nbytes
    for call in reversed(range(calls)):
        ctypes.memset(address, 0x40 + (call & 7), length)
        dist.all_reduce(data)


def check(data):
    pattern = torch.arange(1.0, 1022.0).repeat(len(data) // 1021 + 1)[: len(data)]
    torch.mul(pattern, rank + 1, out=data)
    dist.all_reduce(data)
    return [int(torch.count_nonzero(data != pattern.mul_(size * (size + 1) // 2)))]


def measure(data, untimed, timed):
    repeat(data, untimed)
    dist.barrier()
    start = time.monotonic_ns()
    repeat(data, timed)
    end = time.monotonic_ns()
    dist.barrier()
    expected = struct.unpack("f", b"\x40" * 4)[0] * size
    right = torch.count_nonzero(data.sub_(expected).abs_() < expected * 1e-4)
    return [len(data) - int(right), start, end]


with socket.socket(socket.AF_UNIX) as link:
    link.connect(path)
    replies = link.makefile("w")
    print(rank, size, os.getpid(), torch.__version__, file=replies, flush=True)
    data = torch.empty(0)
    for line in link.makefile():
        verb, _, count, _, untimed, timed = line.split()
        if len(data) != int(count):
            data = torch.empty(int(count), dtype=torch.float32)
        reply = check(data) if verb == "check" else measure(data, int(untimed), int(timed))
        print(*reply, file=replies, flush=True)
dist.destroy_process_group()
