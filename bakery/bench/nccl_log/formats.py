"""Patterns for what nccl-tests, NCCL and aws-ofi-nccl print."""

import re

# What follows the host's name in each line of NCCL's: process, thread, GPU, a place in the source, and the level.
DEBUG = re.compile(r":\d+:\d+ \[-?\d+\] (?:(?:[\d.]+ )?\S{1,200}:\d+ (?:\(\S{1,200}\) )?)?NCCL (?:INFO|WARN|TRACE) ?")

RANK = re.compile(r"Rank +(?P<rank>\d{1,9}) +(?:Group|Pid|uses device|on +\S+ device)")
RANK_HOST = re.compile(r"Rank +\d+ (?:Group +\d+ )?(?:Pid +\d+ )?on +(?P<host>[\w.-]+) device")
HEADER = re.compile(r"(?:size|bytes) +(?:count|N) +type\b(?: +\w+){0,3}? +(?:cpu)?time +algbw +busbw")
WRONG = re.compile(r"Out of bounds values *: *(?P<count>\d{1,18})")
AVERAGE = re.compile(r"Avg bus bandwidth *: *(?P<average>\S+)")
# A run prints each of these once before its header, if its release has the line at all.
OPENING = re.compile(
    r"nccl-tests version(?= \S+ nccl-headers)|Collective test starting|nThread(?= \d)|Using devices *$"
)
CRASH = re.compile(
    r"Test (?:NCCL |CUDA )?failure|Test timeout|Segmentation fault|Process received signal|exited on signal"
    r"|exited with non-zero status|core dumped"
)

# The start of each line that rank 0 prints, other than the rows.
COMMENT = re.compile(
    r"# *(?:nccl-tests version|Collective test|nThread \d|Using devices|Rank +\d+ +(?:Group|Pid|uses|on)"
    r"|out-of-place|(?:size|bytes) +(?:count|N) |\(B\) |Out of bounds values|Avg bus bandwidth|$)"
)
VERSION = re.compile(r"(?<!INFO )NCCL version \d")

TYPE = r"b?float(?:16)?|double|half|u?int\d+|f8e\dm\d"
WORD = rf"{TYPE}|sum|prod|max|min|avg|mulsum|none"
FIGURE = r"N/A|-?(?:\d+\.?\d*(?:[eE][+-]?\d+)?|nan|inf)"
SIZE_WIDTH = 12
ROW = re.compile(rf"(?<!\d)(?P<size>\d{{1,18}}) +\d{{1,18}} +(?:{TYPE})(?![a-z])")
