"""A device called `fake`, for a machine with no GPU. It computes real values on the CPU, and refuses what a GPU would.

Importing this changes torch for good, and must come before any backward pass. So it needs a process of its own.
"""

from collections import Counter

import torch
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
calls = Counter()  # by operator


class Backend(_DummyBackendModule):
    """It draws from the CPU's generator, so that results can be compared."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16]


class CpuGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


_setup_privateuseone_for_python_backend("fake", Backend())
torch.Generator = CpuGenerator
FAKE = torch.device("fake", 0)


class FakeTensor(torch.Tensor):
    """Like any tensor subclass, it has no `.numpy()`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        if real.dtype == torch.float64:
            raise TypeError("Apple's GPUs have no float64.")
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset(), "dtype": real.dtype}
        tensor = cls._make_wrapper_subclass(cls, real.shape, device=FAKE, **layout)
        tensor.on_cpu = real
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run(operator, *args, **(kwargs or {}))

    def __repr__(self):
        return f"fake {self.on_cpu}"

    def __deepcopy__(self, memo):
        twin = self.detach().clone().requires_grad_(self.requires_grad)
        twin._is_param = getattr(self, "_is_param", False)
        return twin

    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.on_cpu.data_ptr()

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.on_cpu = other.on_cpu


def mapped(function, value):
    """Over every tensor in the value. torch's own `tree_map` would take most of the time."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)([mapped(function, one) for one in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def check(operator, args, kwargs):
    if operator in (aten.copy_.default, aten._to_copy.default):
        return
    if operator.overloadpacket in (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_):
        args = [args[0], *args[2:]]  # indices may come from the CPU
    tensors = []
    mapped(tensors.append, [*args, *kwargs.values()])
    if any(not isinstance(one, FakeTensor) and one.ndim for one in tensors):
        raise RuntimeError(f"{operator} was given tensors on two devices.")
    if operator is aten.native_batch_norm.default and args[0].ndim == 4 and not args[0].is_contiguous():
        raise RuntimeError("On Apple's GPUs, batch norm's backward pass goes wrong on channels-last tensors.")


def run(operator, *args, **kwargs):
    calls[operator.overloadpacket.__name__] += 1
    check(operator, args, kwargs)
    stays = torch.device(kwargs.get("device") or FAKE).type == FAKE.type
    if kwargs.get("device"):
        kwargs["device"] = torch.device("cpu")
    given = {}

    def unwrapped(tensor):
        real = getattr(tensor, "on_cpu", tensor)
        given[id(real)] = tensor
        return real

    result = operator(*mapped(unwrapped, args), **{key: mapped(unwrapped, one) for key, one in kwargs.items()})
    if torch.Tag.inplace_view in operator.tags:  # such as squeeze_, which changes the shape
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            torch.Tensor.data.__set__(args[0], FakeTensor(result))

    def wrapped(real):
        return given[id(real)] if id(real) in given and operator._schema.is_mutable else FakeTensor(real)

    return mapped(wrapped, result) if stays else result


# What makes a tensor from nothing has no FakeTensor to dispatch on. These kernels work in every thread.
kernels = torch.library.Library("aten", "IMPL")
for name in ("arange", "empty", "empty_strided", "eye", "linspace", "rand", "randint", "randn", "randperm"):
    for overload in (getattr(getattr(aten, name), one) for one in getattr(aten, name).overloads()):
        if any(argument.name == "device" for argument in overload._schema.arguments):
            kernels.impl(overload, lambda *args, _own=overload, **kwargs: run(_own, *args, **kwargs), "PrivateUse1")
kernels.impl("_copy_from", lambda source, target, _=False: run(aten.copy_.default, target, source), "PrivateUse1")
