"""Logs in the formats of nccl-tests' printf calls. Their figures are made up."""

HEADER = "#       size         count      type   redop    root" + "     time   algbw   busbw #wrong" * 2


def row(size, busbw, wrong=0, redop="sum"):
    half = f"  {size / busbw / 1e3:7.1f}  {busbw / 2:6.2f}  {busbw:6.2f}  {wrong:>5}"
    return f"{size:12}  {size // 4:12}     float  {redop:>6}      -1{half}{half}"


def log(busbw=60.0, network="Libfabric", provider="efa", nics=4, wrong=0, ranks=16, crash=False):
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) validation: 1", "# Using devices"]
    lines += [
        f"#  Rank {n:2} Group  0 Pid    1{n:02} on ip-10-0-0-{n // 8} device  {n % 8} [0x10] A100" for n in range(ranks)
    ]
    for host in ("ip-10-0-0-0:11:12 [0]", "ip-10-0-0-1:11:12 [0]"):
        lines.append(
            f"{host} NCCL INFO NET/OFI Selected provider is {provider}, fabric is {provider} (found {nics} nics)"
        )
        lines.append(f"{host} NCCL INFO Using network {network}")
    lines += [HEADER, row(1 << 20, busbw / 10), row(1 << 30, busbw, wrong)]
    if crash:
        return "\n".join([*lines, "ip-10-0-0-1: Test NCCL failure common.cu:9 'unhandled system error'", ""])
    footer = [
        f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}",
        f"# Avg bus bandwidth    : {busbw * 0.55:g}",
    ]
    return "\n".join([*lines, *footer, ""])
