"""torch's large tensors go on huge pages, unless the user says otherwise."""

import subprocess
import sys

import pytest

from aghe.compute.runtime import HUGE_PAGES

FLAGS_OF_A_TENSOR = """
import re
from aghe import Runtime
with Runtime().in_force():
    import torch
    tensor = torch.empty(20_000_000)
middle = tensor[10_000_000:].data_ptr()
for start, end, flags in re.findall(r"(?ms)^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read()):
    if int(start, 16) <= middle < int(end, 16):
        print(flags)
"""


@pytest.mark.skipif(not HUGE_PAGES.is_dir(), reason="the kernel has no huge pages")
@pytest.mark.parametrize("users_choice", [None, "0"])
def test_torch_asks_the_kernel_for_them(users_choice, monkeypatch):
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", raising=False)
    if users_choice:
        monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", users_choice)
    flags = subprocess.check_output([sys.executable, "-c", FLAGS_OF_A_TENSOR], text=True).split()
    assert "wr" in flags
    assert ("hg" in flags) == (users_choice is None)
