"""Backbones with a stride of 8. Each takes BGR from 0 to 255 and returns a list of levels.

Attribute names and positions in a `Sequential` are the keys of the checkpoints they load.
"""

from torch import Tensor, nn


def conv(
    inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0, dilation: int = 1
) -> nn.Conv2d:
    """A convolution without a bias, since a batch norm follows."""
    return nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)


def normed(convolution: nn.Conv2d, *after: nn.Module) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), *after)


def _spatial(inputs: int, outputs: int, stride: int, dilation: int, groups: int = 1) -> nn.Conv2d:
    """A 3x3 convolution that keeps the map's size, or halves it without padding."""
    padding = dilation if stride == 1 else 0
    return nn.Conv2d(inputs, outputs, 3, stride, padding, dilation, groups, bias=False)


class Backbone(nn.Module):
    """Knows how many channels each of its levels has."""

    channels: tuple[int, ...]


class _ResNet(Backbone):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = normed(conv(3, 64, 7, stride=2))
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)

    def stem(self, image: Tensor) -> Tensor:
        pooled: Tensor = self.maxpool(self.relu(self.bn1(self.conv1(image))))
        return pooled


class _Bottleneck(nn.Module):
    def __init__(
        self, inputs: int, width: int, stride: int, dilation: int, shortcut: nn.Conv2d | None
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = normed(conv(inputs, width, 1))
        self.conv2, self.bn2 = normed(_spatial(width, width, stride, dilation))
        self.conv3, self.bn3 = normed(conv(width, 4 * width, 1))
        self.downsample = None if shortcut is None else normed(shortcut)
        self.relu = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(y)))))
        out: Tensor = self.relu(y + (x if self.downsample is None else self.downsample(x)))
        return out


def _bottlenecks(shortcut: nn.Conv2d, count: int, dilation: int) -> nn.Sequential:
    """One stage. Its first block takes the stride and the dilation of its shortcut."""
    outputs = shortcut.out_channels
    width = outputs // 4
    return nn.Sequential(
        _Bottleneck(
            shortcut.in_channels, width, shortcut.stride[0], shortcut.dilation[0], shortcut
        ),
        *(_Bottleneck(outputs, width, 1, dilation, None) for _ in range(count - 1)),
    )


class ResNet50(_ResNet):
    """The paper's backbone: its last two stages are dilated instead of strided."""

    channels = (512, 1024, 2048)

    def __init__(self) -> None:
        super().__init__()
        self.layer1 = _bottlenecks(conv(64, 256, 1), count=3, dilation=1)
        self.layer2 = _bottlenecks(_spatial(256, 512, 2, 1), count=4, dilation=1)
        self.layer3 = _bottlenecks(_spatial(512, 1024, 1, 1), count=6, dilation=2)
        self.layer4 = _bottlenecks(_spatial(1024, 2048, 1, 2), count=3, dilation=4)

    def forward(self, image: Tensor) -> list[Tensor]:
        shallow = self.layer2(self.layer1(self.stem(image)))
        middle = self.layer3(shallow)
        return [shallow, middle, self.layer4(middle)]


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = normed(conv(inputs, outputs, 3, stride, padding=1))
        self.conv2, self.bn2 = normed(_spatial(outputs, outputs, 1, dilation))
        self.downsample = None if inputs == outputs else normed(conv(inputs, outputs, 1, stride))
        self.relu = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out: Tensor = self.relu(y + (x if self.downsample is None else self.downsample(x)))
        return out


class ShortResNet18(_ResNet):
    """ResNet-18 as far as the first block of its third stage, which is dilated."""

    channels = (128, 256)

    def __init__(self) -> None:
        super().__init__()
        self.layer1 = nn.Sequential(_BasicBlock(64, 64), _BasicBlock(64, 64))
        self.layer2 = nn.Sequential(_BasicBlock(64, 128, stride=2), _BasicBlock(128, 128))
        self.layer3 = nn.Sequential(_BasicBlock(128, 256, dilation=2))

    def forward(self, image: Tensor) -> list[Tensor]:
        shallow = self.layer2(self.layer1(self.stem(image)))
        return [shallow, self.layer3(shallow)]


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            *normed(conv(inputs, hidden, 1), nn.ReLU6()),
            *normed(_spatial(hidden, hidden, stride, dilation, groups=hidden), nn.ReLU6()),
            *normed(conv(hidden, outputs, 1)),
        )
        self._residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return x + y if self._residual else y


def _inverted_residuals(
    inputs: int, outputs: int, dilations: tuple[int, ...], stride: int = 1, expansion: int = 6
) -> nn.Sequential:
    """One stage, with a block for each dilation."""
    first, *others = dilations
    return nn.Sequential(
        _InvertedResidual(inputs, outputs, expansion * inputs, stride, first),
        *(_InvertedResidual(outputs, outputs, expansion * outputs, 1, each) for each in others),
    )


class MobileNetV2(Backbone):
    """MobileNetV2 at a width of 1.4, with its later stages dilated."""

    channels = (44, 134, 448)

    def __init__(self) -> None:
        super().__init__()
        self.layer0 = normed(conv(3, 44, 3, stride=2), nn.ReLU6())
        self.layer1 = _inverted_residuals(44, 22, (1,), expansion=1)
        self.layer2 = _inverted_residuals(22, 33, (1, 1), stride=2)
        self.layer3 = _inverted_residuals(33, 44, (1, 1, 1), stride=2)
        self.layer4 = _inverted_residuals(44, 89, (1, 2, 2, 2))
        self.layer5 = _inverted_residuals(89, 134, (2, 2, 2))
        self.layer6 = _inverted_residuals(134, 224, (2, 4, 4))
        self.layer7 = _inverted_residuals(224, 448, (4,))

    def forward(self, image: Tensor) -> list[Tensor]:
        shallow = self.layer3(self.layer2(self.layer1(self.layer0(image))))
        middle = self.layer5(self.layer4(shallow))
        return [shallow, middle, self.layer7(self.layer6(middle))]


class AlexNet(Backbone):
    """Five convolutions without padding, and one level."""

    channels = (256,)

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *normed(nn.Conv2d(3, 96, 11, stride=2), nn.MaxPool2d(3, stride=2), nn.ReLU()),
            *normed(nn.Conv2d(96, 256, 5), nn.MaxPool2d(3, stride=2), nn.ReLU()),
            *normed(nn.Conv2d(256, 384, 3), nn.ReLU()),
            *normed(nn.Conv2d(384, 384, 3), nn.ReLU()),
            *normed(nn.Conv2d(384, 256, 3)),
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.features(image)]
