"""A stand-in for the output of nccl-tests on two nodes, since the tests have no GPU. Its figures are made up.

Each line follows the format string that prints it:
- NVIDIA/nccl-tests 0fdb00a3, src/util.cu: writeDeviceReport, writeResultHeader, writeBenchmarkLinePreamble,
  writeBenchmarkLineBody, getFloatStr and writeResultFooter; src/common.h: NCCLCHECK
- NVIDIA/nccl, src/debug.cc: ncclDebugLog; src/init.cc: commAlloc; src/transport/net.cc: sendSetup and recvSetup
- aws/aws-ofi-nccl 00a8ce0d, src/nccl_ofi_net.cpp: nccl_net_ofi_create_plugin and
  nccl_net_ofi_query_provider_capabilities; src/nccl_ofi_sendrecv.cpp: nccl_net_ofi_sendrecv_init
"""

HOSTS = ("ip-10-0-0-0", "ip-10-0-0-1")
GPUS = 8


def _columns(lead, half):
    size, count, kind, redop, root = lead
    figures = "  {:>7}  {:>6}  {:>6}  {:>6}".format(*half)
    return f"# {size:>10}  {count:>12}  {kind:>8}  {redop:>6}  {root:>6}{figures}{figures} "


HEADER = _columns(("size", "count", "type", "redop", "root"), ("time", "algbw", "busbw", "#wrong"))
_UNITS = _columns(("(B)", "(elements)", "", "", ""), ("(us)", "(GB/s)", "(GB/s)", ""))
_HALVES = f"# {'':50}           out-of-place                       in-place          "


def _figure(value, width):
    """With as many decimals as fit, up to two."""
    decimals = min(2, max(0, width - 1 - len(str(int(value)))))
    return f"{value:{width}.{decimals}f}"


def row(size, busbw, wrong=0, redop="sum"):
    algbw = busbw / 2
    half = f"  {_figure(size / algbw / 1e3, 7)}  {_figure(algbw, 6)}  {_figure(busbw, 6)}  {wrong:6g}"
    return f"{size:12}  {size // 4:12}  {'float':>8}  {redop:>6}  {-1:6}{half}{half}"


def info(rank, message, hosts=HOSTS):
    """A line that NCCL prints at NCCL_DEBUG=INFO."""
    return f"{hosts[rank // GPUS]}:{4100 + rank}:{4200 + rank} [{rank % GPUS}] NCCL INFO {message}"


def _devices(ranks, hosts):
    lines = [
        "# nccl-tests version 2.19.6 nccl-headers=22907 nccl-library=22907",
        "# Collective test starting: all_reduce_perf",
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 1 iters: 20 agg iters: 1 "
        "validation: 1 graph: 0 unalign: 0",
        "#",
        "# Using devices",
    ]
    for rank in range(ranks):
        host, gpu = hosts[rank // GPUS], rank % GPUS
        place = f"on {host:>10} device {gpu:2} [0000:{0x10 + gpu:02x}:00]"
        lines.append(f"#  Rank {rank:2} Group  0 Pid {4100 + rank:6} {place} NVIDIA A100-SXM4-40GB")
    return lines


def _start(rank, network, provider, nics, duplicates, hosts):
    messages = ["NET/OFI Initializing aws-ofi-nccl 1.17.3", "NET/OFI Using transport protocol SENDRECV (platform set)"]
    if duplicates > 1:
        messages.append(f"NET/OFI DUP_CONNS of {duplicates} changing device count to {nics * duplicates}")
    messages.append(f"NET/OFI Selected provider is {provider}, fabric is {provider} (found {nics * duplicates} nics)")
    messages.append(f"Using network {network}")
    return [info(rank, message, hosts) for message in messages]


def _ring(rank, ranks, network, gpudirect, hosts):
    """A ring enters a node at its first GPU and leaves it at its last."""
    before, after = (rank - 1) % ranks, (rank + 1) % ranks
    path = f"NET/{network}/0"
    if gpudirect and network != "Socket":
        path += "/GDRDMA"

    def link(sender, receiver):
        return f"Channel 00/0 : {sender}[{sender % GPUS}] -> {receiver}[{receiver % GPUS}]"

    messages = []
    if before // GPUS != rank // GPUS:
        messages.append(f"{link(before, rank)} [receive] via {path}")
    if after // GPUS != rank // GPUS:
        messages.append(f"{link(rank, after)} [send] via {path}")
    else:
        messages.append(f"{link(rank, after)} via P2P/CUMEM/read")
    return [info(rank, message, hosts) for message in messages]


def log(
    busbw=60.0,
    network="Libfabric",
    provider="efa",
    nics=4,
    wrong=0,
    ranks=16,
    crash=False,
    *,
    duplicates=1,
    gpudirect=True,
    hosts=HOSTS,
):
    """By default a healthy run on p4d.24xlarge. The plugin presents each of a node's `nics` `duplicates` times."""
    lines = [*_devices(ranks, hosts), info(0, "NCCL version 2.29.7+cuda13.0", hosts)]
    for rank in range(ranks):
        lines += _start(rank, network, provider, nics, duplicates, hosts)
    lines += ["#", _HALVES, HEADER, _UNITS]
    # NCCL connects its channels when the first collective runs, which is after the header.
    for rank in range(ranks):
        lines += _ring(rank, ranks, network, gpudirect, hosts)
    lines += [row(1 << 20, busbw / 10), row(1 << 30, busbw, wrong)]
    if crash:
        cause = "unhandled system error (run with NCCL_DEBUG=INFO for details) / "
        lines.append(f"{hosts[1]}: Test NCCL failure all_reduce.cu:44 '{cause}'")
    else:
        lines += [
            f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}",
            f"# Avg bus bandwidth    : {busbw * 0.55:g} ",
            "#",
            "# Collective test concluded: all_reduce_perf",
        ]
    return "\n".join([*lines, ""])


def p3dn_log(busbw=10.0):
    """A healthy run on p3dn.24xlarge: one device that the plugin presents four times, and no GPUDirect."""
    return log(busbw, nics=1, duplicates=4, gpudirect=False)
