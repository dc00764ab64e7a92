"""A simulated GPU. The arithmetic runs on the CPU, but the rules of a device are enforced.

    with pretend_gpu("cuda") as gpu:
        project.embed()
    assert gpu.calls["linear"]

A tensor is "on the GPU" when its memory bears a mark, so its views are there too. As on a real device, its `.device`
says so, it cannot be mixed with a CPU tensor or handed to NumPy, and random numbers come from a second generator,
which starts unseeded. "mps" also refuses float64.

This cannot show missing kernels, their rounding, memory use, mistakes in hand-written gradients, or what child
processes do (XGBoost, Ray).
"""

import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.autograd.graph import _engine_run_backward
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
NO_ARITHMETIC = {"_parse_to", "device", "untyped_storage"}
MAY_MIX_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
RANDOM = {
    "bernoulli",
    "bernoulli_",
    "dropout",
    "multinomial",
    "normal_",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "uniform_",
}


def _memory_of(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_on_gpu(tensor):
    return getattr(_memory_of(tensor), "on_gpu", False)


def _tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    """Stands between the code under test and every function of torch.

    Attributes:
        calls: How often each function has run on the GPU.
        threads: The threads that have used it.
    """

    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind)
        self.generator = torch.Generator()
        self.generator.seed()
        self.calls = Counter()
        self.threads = set()
        self._in_backward = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name in NO_ARITHMETIC:
            return function(*args, **kwargs)
        if name == "backward":
            return self._backward(*args)
        if name == "cpu":
            return self._move(args[0], CPU)
        if name == "to":
            return self._move(*args, **kwargs)
        if name == "__get__" and _is_on_gpu(args[0]):
            whereabouts = {"device": self.device, "is_cuda": self.device.type == "cuda", "is_cpu": False}
            attribute = getattr(function.__self__, "__name__", "")
            if attribute in whereabouts:
                return whereabouts[attribute]

        inputs = _tensors_in(args, kwargs)
        on_gpu = any(map(_is_on_gpu, inputs))
        if on_gpu and not self._in_backward:
            self._check_rules(name, args, inputs)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == self.device.type
            if on_gpu:
                kwargs["device"] = CPU
        return self._run_on_gpu(name, function, args, kwargs) if on_gpu else function(*args, **kwargs)

    def _check_rules(self, name, args, inputs):
        """For a call that has some input on the GPU."""
        if name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on {self.device} cannot be converted to NumPy.")
        if name in ("__getitem__", "__setitem__"):
            # A GPU's tensor may be indexed from the CPU, but not the other way round.
            if not _is_on_gpu(args[0]) and any(map(_is_on_gpu, _tensors_in(args[1]))):
                raise RuntimeError("A tensor on the CPU was indexed by one on the GPU.")
        elif name not in MAY_MIX_DEVICES and any(tensor.ndim and not _is_on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} was given tensors on two devices.")

    def _backward(self, loss):
        """A gradient written in Python may use the GPU too. Those from torch's own code bear no mark to check."""
        with self, mock.patch.object(self, "_in_backward", True):
            _engine_run_backward(
                (loss,), (torch.ones_like(loss),), False, False, (), allow_unreachable=True, accumulate_grad=True
            )

    def _run_on_gpu(self, name, function, args, kwargs):
        self.calls[name] += 1
        self.threads.add(threading.current_thread())
        if name in RANDOM:
            with self._own_generator():
                result = function(*args, **kwargs)
        else:
            result = function(*args, **kwargs)
        return result if name in MAY_MIX_DEVICES else self._marked(result)

    @contextmanager
    def _own_generator(self):
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.generator.get_state())
            yield
            self.generator.set_state(torch.get_rng_state())

    def _move(self, tensor, *args, copy=False, **kwargs):
        """`tensor.to(...)`."""
        if args and isinstance(args[0], torch.Tensor):
            model = args[0]
            args = (self.device if _is_on_gpu(model) else CPU, model.dtype)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        was_on_gpu = _is_on_gpu(tensor)
        to_gpu = was_on_gpu if device is None else device.type == self.device.type
        moved = tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != was_on_gpu)
        return self._marked(moved) if to_gpu else moved

    def _marked(self, result):
        for tensor in _tensors_in(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("mps has no float64.")
            _memory_of(tensor).on_gpu = True
        return result


@contextmanager
def pretend_gpu(kind="cuda", bfloat16=True):
    """Make torch and aghe find a GPU of that `kind`, and send it every step that it can take, however small."""
    gpu = PretendGpu(kind)
    run_thread = threading.Thread.run
    autocast = torch.autocast

    def run_thread_with_gpu(thread):  # A mode holds only in the thread that entered it.
        with gpu:
            run_thread(thread)

    patches = {
        "torch.cuda.is_available": lambda: kind == "cuda",
        "torch.backends.mps.is_available": lambda: kind == "mps",
        "torch.cuda.is_bf16_supported": lambda **_: bfloat16,
        "torch.cuda.is_current_stream_capturing": lambda: False,
        "torch.cuda._lazy_init": lambda: None,
        "torch.accelerator.current_accelerator": lambda *_, **__: None,
        "torch.autocast": lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs),
        f"torch.{kind}.manual_seed": gpu.generator.manual_seed,
        f"torch.{kind}.get_rng_state": gpu.generator.get_state,
        f"torch.{kind}.set_rng_state": gpu.generator.set_state,
        "threading.Thread.run": run_thread_with_gpu,
        "aghe.compute.runtime.has_cuda_driver": lambda: kind == "cuda",
        "aghe.compute.runtime.GPU_WORK": 0,
    }
    with ExitStack() as stack:
        for target, replacement in patches.items():
            stack.enter_context(mock.patch(target, replacement))
        yield stack.enter_context(gpu)
