# One rank of PyTorch's Gloo under measurement. The protocol and the method are described in ../job.js.
# Its reductions work only in place, so Gloo is never charged for a separate output.
import ctypes
import os
import socket
import sys
import time
import zlib

import torch
import torch.distributed as dist

path, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
torch.set_num_threads(1)
dist.init_process_group("gloo", store=dist.FileStore(f"{path}.store", size), rank=rank, world_size=size)

TYPES = ["int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
OPERATORS = {"sum": "SUM", "prod": "PRODUCT", "min": "MIN", "max": "MAX", "and": "BAND", "or": "BOR", "xor": "BXOR"}


class Task:
    def __init__(self, words):
        self.words = words
        _, self.operation, dtype, operator, *numbers = words
        _, input_bytes, output_bytes, input_at, output_at, in_place, self.root_reads, self.root_writes = map(int, numbers[:8])
        self.tile = bytes.fromhex(numbers[8])
        counts = [int(word) for word in numbers[9:]]
        self.call = None
        if dtype not in TYPES or operator not in OPERATORS:
            return
        if self.operation in ("allReduce", "reduce"):
            in_place, input_at = True, output_at
        first = torch.empty(output_at + output_bytes, dtype=torch.uint8)
        second = first if in_place else torch.empty(input_at + input_bytes, dtype=torch.uint8)
        self.input, self.output = second[input_at : input_at + input_bytes], first[output_at:]
        data, out = (each.view(getattr(torch, dtype)) for each in (self.input, self.output))
        op = getattr(dist.ReduceOp, OPERATORS[operator])
        self.call = calls(data, out, op, counts[:size], counts[size:]).get(self.operation)

    def repeat(self, times):
        address, length = self.input.data_ptr(), self.input.nbytes
        for turn in range(times):
            if not self.root_reads or turn % size == rank:
                ctypes.memset(address, 0x40 + (turn & 7), length)
            self.call(turn % size)

    def check(self):
        self.output.zero_()
        length = self.input.nbytes
        ctypes.memmove(self.input.data_ptr(), self.tile * (length // len(self.tile) + 1), length)
        self.call(size - 1)
        if self.root_writes and rank != size - 1:
            return [0]
        return [zlib.crc32((ctypes.c_char * self.output.nbytes).from_address(self.output.data_ptr()))]

    def measure(self, untimed, timed):
        self.repeat(untimed)
        dist.barrier()
        start = time.monotonic_ns()
        self.repeat(timed)
        end = time.monotonic_ns()
        dist.barrier()
        return [start, end]


def calls(data, out, op, send_counts, recv_counts):
    def send_recv(_):
        for request in [dist.irecv(out, (rank - 1) % size), dist.isend(data, (rank + 1) % size)]:
            request.wait()

    def ping_pong(_):
        peer = rank ^ 1
        steps = [lambda: dist.send(data, peer), lambda: dist.recv(out, peer)]
        for step in [] if peer == size else steps if rank < peer else reversed(steps):
            step()

    return {
        "allReduce": lambda _: dist.all_reduce(data, op),
        "reduce": lambda root: dist.reduce(data, root, op),
        "broadcast": lambda root: dist.broadcast(data, root),
        "reduceScatter": lambda _: dist.reduce_scatter_tensor(out, data, op),
        "allGather": lambda _: dist.all_gather_into_tensor(out, data),
        "gather": lambda root: dist.gather(data, list(out.chunk(size)) if rank == root else None, root),
        "scatter": lambda root: dist.scatter(out, list(data.chunk(size)) if rank == root else None, root),
        "allToAll": lambda _: dist.all_to_all_single(out, data),
        "allToAllV": lambda _: dist.all_to_all_single(out, data, recv_counts, send_counts),
        "barrier": lambda _: dist.barrier(),
        "sendRecv": send_recv,
        "pingPong": ping_pong,
    }


with socket.socket(socket.AF_UNIX) as link:
    link.connect(path)
    replies = link.makefile("w")
    print(rank, size, os.getpid(), torch.__version__, file=replies, flush=True)
    task = None
    for line in link.makefile():
        verb, untimed, timed, *words = line.split()
        if task is None or task.words != words:
            task = None
            task = Task(words)
        if task.call is None:
            reply = ["unsupported"]
        else:
            reply = task.check() if verb == "check" else task.measure(int(untimed), int(timed))
        print(*reply, file=replies, flush=True)
dist.destroy_process_group()
