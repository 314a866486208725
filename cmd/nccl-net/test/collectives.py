"""One rank of gpu.sh, or its check of the counters: collectives.py 0|1|counters DIRECTORY."""

import json
import pathlib
import sys

# In 32-bit elements. The small ones use NCCL's LL protocol, in which the GPU polls the receive buffer.
COUNTS = [1, 7, 1000, 4097, 30000, 1 << 18, (1 << 20) + 3, 1 << 24]
ROUNDS = 3


def check_counters(directory):
    links = [json.loads(file.read_text())["links"]["sim"] for file in directory.glob("odl-*.json")]
    print("counters:", links)
    assert len(links) == 2 and all(link["rx_bytes"] >= 4 * sum(COUNTS) * ROUNDS for link in links)


def run_rank(rank, directory):
    import torch
    import torch.distributed as dist

    gpu = torch.device("cuda:0")
    dist.init_process_group("nccl", init_method=f"file://{directory}/store", rank=rank, world_size=2, device_id=gpu)
    for count in COUNTS:
        for turn in range(ROUNDS):
            base = torch.arange(count, dtype=torch.int32, device=gpu) + turn
            parts = [base * 3 + 1, base ^ 0x5A5A5A]

            total = parts[rank].clone()
            dist.all_reduce(total)
            assert torch.equal(total, parts[0] + parts[1]), f"all-reduce of {count}"

            gathered = torch.empty(2 * count, dtype=torch.int32, device=gpu)
            dist.all_gather_into_tensor(gathered, parts[rank])
            assert torch.equal(gathered, torch.cat(parts)), f"all-gather of {count}"

            swapped = torch.empty_like(gathered)
            dist.all_to_all_single(swapped, torch.cat([parts[rank], parts[rank] + 1]))
            assert torch.equal(swapped, torch.cat(parts) + rank), f"all-to-all of {count}"
    dist.destroy_process_group()
    print(f"rank {rank} verified {3 * ROUNDS * len(COUNTS)} collectives")


if sys.argv[1] == "counters":
    check_counters(pathlib.Path(sys.argv[2]))
else:
    run_rank(int(sys.argv[1]), sys.argv[2])
