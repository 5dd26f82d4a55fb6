"""kiln.compile on PyTorch's tensors, streams and graphs."""

from pathlib import Path

import pytest

import kiln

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
