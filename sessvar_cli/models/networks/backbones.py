"""From inputs (S, F, T) to feature maps (S, channels, F', T'). `width` is 64 in the poster."""

from torch import Tensor, nn


class ResCNN(nn.Module):
    """A 7x7 convolution, then three stages of a 1x1 convolution of stride 2 and `blocks` pairs of 3x3.

    A 1x1 convolution of stride 2 reads a quarter of its input, so the layer before it takes the stride and computes
    only that quarter.
    """

    def __init__(self, width: int, channels: int, blocks: int, relu: bool = False) -> None:
        super().__init__()
        layers: list[nn.Module] = [_convolution(1, width, 7, stride=2)]
        for before, after, stride in [(width, width, 2), (width, 2 * width, 2), (2 * width, channels, 1)]:
            layers += [nn.ReLU(inplace=True), _convolution(before, after, 1)]
            layers += [_Residual(after) for _ in range(blocks - 1)]
            layers += [_Residual(after, stride)]
        if relu:
            layers += [nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs[:, None])


class TimeDelay(nn.Module):
    """Frame-level layers, each given as its channels, its context in frames and the gap between those."""

    def __init__(self, bands: int, layers: list[tuple[int, int, int]]) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for channels, context, gap in layers:
            convolution = nn.Conv1d(bands, channels, context, dilation=gap, padding=context // 2 * gap)
            self.layers += nn.Sequential(convolution, nn.ReLU(inplace=True), nn.BatchNorm1d(channels))
            bands = channels

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)[:, :, None]


class _Residual(nn.Module):
    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__()
        first = _convolution(channels, channels, 3)
        second = _convolution(channels, channels, 3, stride)
        self.stride = stride
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, maps: Tensor) -> Tensor:
        return self.branch(maps) + maps[:, :, :: self.stride, :: self.stride]


def _convolution(before: int, after: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))
