"""PyTorch's tensors, streams, CUDA graphs and autograd."""

from pathlib import Path

import pytest

import kiln
from kiln import ops

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
KERNELS = Path(__file__).with_name("kernels.cpp")


def widened(x, shape):
    y = torch.full(shape, torch.nan, device=x.device)
    kiln.compile(KERNELS, "widen", {"in": x.dtype}, device="gpu" if x.is_cuda else "reference")(x, 1, y)
    return y.cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "int8"])
def test_types(device, dtype):
    want = (2.0 ** (torch.arange(120) % 5)).view(3, 40)
    x = want.to(getattr(torch, dtype)).to(device)
    assert torch.equal(widened(x[1:].T, (40, 2)), want[1:].T)


@pytest.mark.parametrize("device", DEVICES)
def test_packed_floats_count_elements(device):
    x = torch.tensor([[0x21, 0xF7], [0x43, 0x65]], dtype=torch.uint8, device=device).view(torch.float4_e2m1fn_x2)
    want = torch.tensor([[0.5, 1, 6, -6], [1.5, 2, 3, 4]])
    assert torch.equal(widened(x, (2, 4)), want)
    assert torch.equal(widened(x.T, (4, 2)), want.T)


@needs_gpu
def test_a_graph_captures_the_current_stream():
    x, y, order = torch.ones(4, 64).cuda(), torch.zeros(4, 64).cuda(), torch.zeros(500, dtype=torch.int32).cuda()
    widen, tickets = kiln.compile(KERNELS, "widen", bias=7.0), kiln.compile(KERNELS, "tickets")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        widen(x, 3, y)
        tickets(order)
    assert not y.any()
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert (y == 3 * value + 7).all()
        assert order.sort().values.tolist() == list(range(500))


@needs_gpu
def test_a_tensor_on_the_host_is_named():
    with pytest.raises(kiln.Error, match="'X' of widen is in host memory"):
        kiln.compile(KERNELS, "widen")(torch.ones(1, 4), 1, torch.ones(1, 4).cuda())


@pytest.mark.parametrize("device", DEVICES)
def test_autograd_notices_a_write(device):
    widen = kiln.compile(KERNELS, "widen")
    for write in (lambda x: ops.softmax(x, x), lambda x: widen(torch.zeros_like(x[1:]), 1, x[1:])):
        weight, x = torch.ones(2, 8, device=device, requires_grad=True), torch.ones(2, 8, device=device)
        loss = (weight * x).sum()
        write(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert ops.softmax(x := torch.ones(2, 8, device=device), x).tolist() == [[0.125] * 8] * 2


def test_no_gradient_passes_through_a_call():
    weight = torch.ones(2, 8, requires_grad=True)
    overwritten = weight + 1  # which autograd does not keep, so that its version is never compared
    ops.softmax(overwritten[1:], overwritten[1:])
    for loss in (overwritten.sum(), (ops.softmax(weight) + weight).sum()):
        with pytest.raises(kiln.Error, match="softmax has no gradient"):
            loss.backward()
    assert not ops.softmax(weight, torch.empty(2, 8)).requires_grad
    (ops.softmax(weight.detach()) * weight).sum().backward()
    assert (weight.grad == 0.125).all()


def test_slices_of_wrappers_go_through_the_dispatcher():
    from torch._subclasses import FakeTensorMode
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    fake = FakeTensorMode().from_tensor(torch.ones(4, 8))[1:]
    assert ops.softmax(fake).shape == kiln.compile(KERNELS, "widen")(fake, 1).shape == (3, 8)
    assert ops.softmax(torch.ones(4, 8, device="meta")[1:]).is_meta
    x, out = torch.zeros(4, 8), torch.zeros(4, 8)
    wrapped = AsyncCollectiveTensor(out)[1:]
    version = wrapped._version
    ops.softmax(AsyncCollectiveTensor(x)[1:], wrapped)
    assert out[:, 0].tolist() == [0, 0.125, 0.125, 0.125] and wrapped._version > version


def test_tensors_without_plain_memory_are_refused():
    freed = torch.ones(4, 8)[1:]
    freed.untyped_storage().resize_(0)
    calls = [lambda: ops.softmax(freed, torch.empty(3, 8))]
    calls += [lambda: torch.func.functionalize(lambda x: ops.softmax(x[1:]))(torch.ones(4, 8))]
    calls += [lambda: torch.vmap(ops.softmax)(torch.ones(4, 2, 8))]
    for call in calls:
        with pytest.raises(kiln.Error, match="argument 'x': it has no memory of its own"):
            call()
    for odd in (torch.ones(2, 8).to_sparse(), torch.ones(2, 8, dtype=torch.complex64).conj().imag):
        with pytest.raises(kiln.Error, match="argument 'x': it is not a plain strided tensor"):
            ops.softmax(odd, torch.empty(2, 8))


class Producer:
    """A GPU's tensor of another library, which notes the streams that it is told."""

    def __init__(self, tensor):
        self.tensor, self.streams = tensor, []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream, **options):
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream if self.tensor.is_cuda else None, **options)


def test_a_producer_is_told_the_current_stream_of_a_later_tensor(monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: 77)
    x, out = Producer(torch.ones(1, 8)), torch.zeros(1, 8)
    for target, options in ((out.as_subclass(OnGpu), {}), (out, {"stream": 5}), (out, {})):
        ops.softmax(x, target, **options)
    assert x.streams == [77, 5, 1]


@needs_gpu
def test_a_launch_waits_for_a_producer():
    x, out, side = torch.zeros(1, 8).cuda(), torch.zeros(1, 8).cuda(), torch.cuda.Stream()
    widen, writing = kiln.compile(KERNELS, "widen"), torch.cuda.Stream()

    class Slow(Producer):
        def __dlpack__(self, **options):
            with torch.cuda.stream(writing):
                torch.cuda._sleep(100_000_000)
                self.tensor.fill_(3)
                return super().__dlpack__(**options)

    widen(x, 1, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        widen(Slow(x), 1, out)
    torch.cuda.synchronize()
    assert (out == 3).all()
