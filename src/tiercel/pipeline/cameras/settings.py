"""Settings of the scheduler and of each of its channels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tiercel.errors import SettingError
from tiercel.settings import Declaration, Settings, check_ros_name, refuse_unknown, setting

MAX_CHANNELS = 256
LONGEST_DEADLINE = 3600.0

_PREFIX = "channels."
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


@dataclass(frozen=True)
class SchedulerSettings(Settings):
    """How the detectors' time is shared."""

    deadline: float = setting(
        1.0,
        "Seconds that anything a camera sees may wait for a result.",
        within=(0.001, LONGEST_DEADLINE),
        live=False,
    )
    policy: str = setting(
        "deadline",
        "privileged is the published queue, which guarantees no deadline and ignores motion.",
        choices=("deadline", "privileged"),
        live=False,
    )
    active_share: float = setting(
        6.0,
        "Spare time serves an active channel this many times as often as a quiet one.",
        within=(1, 1000),
        live=False,
    )
    active_seconds: float = setting(
        1.0, "How long a detection or motion keeps a channel active.", within=(0, 3600), live=False
    )
    motion_rate: float = setting(
        30.0,
        "Most looks for motion a second, in each channel; 0 is none.",
        within=(0, 1000),
        live=False,
    )


@dataclass(frozen=True)
class ChannelSettings(Settings):
    """One camera."""

    input: str = setting("", "An RTSP URL, camera number, video, image folder or bag.", live=False)
    topic: str = setting("", "An image topic, if `input` is empty; else a bag's topic.", live=False)
    rate: float = setting(
        0.0, "Most results a second; 0 is no limit.", within=(0, 1000), live=False
    )
    deadline: float = setting(
        0.0, "In seconds; 0 is the scheduler's.", within=(0, LONGEST_DEADLINE), live=False
    )
    loop: bool = setting(False, "Play a file again at its end.", live=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.input and not self.topic:
            raise SettingError("a channel needs an input or a topic")
        if not self.input:
            check_ros_name("topic", self.topic)


def check_channel_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise SettingError(
            f"{name[:100]!r} is no channel name: use a letter, then letters, digits or _"
        )


def channel_declarations(names: Iterable[str]) -> dict[str, Declaration]:
    """Declare those of `names` that read `channels.NAME.SETTING`."""
    fields, declared = ChannelSettings.declarations(), {}
    names = list(names)
    if any(name.startswith(_PREFIX) and re.search("@|:/", name) for name in names):
        # The name is not shown, because it may be a piece of a password.
        raise SettingError('channels has a piece of a URL as a name: write `NAME: {input: "URL"}`')
    for name in names:
        if f"{name}." == _PREFIX:
            raise SettingError("channels needs a name for each camera, as in `door: {input: 0}`")
        if name.startswith(_PREFIX):
            channel, _, field = name.removeprefix(_PREFIX).partition(".")
            check_channel_name(channel)
            if not field:
                raise SettingError(f"{name} needs `input:` or `topic:` under it")
            refuse_unknown([field], fields, f"{_PREFIX}{channel} setting")
            declared[name] = fields[field]
    return declared


def channels_in(values: Mapping[str, Any]) -> dict[str, ChannelSettings]:
    """The channels of a node's parameters: the named ones, and one for each of `image_topics`."""
    fields: dict[str, dict[str, Any]] = {}
    for name in channel_declarations(values):
        _, channel, field = name.split(".")
        fields.setdefault(channel, {})[field] = values[name]
    for topic in names_in(values.get("image_topics", "")):
        parts = topic.removesuffix("/compressed").strip("~/").split("/")
        channel = "_".join(parts[:-1] or parts)
        if channel in fields:
            raise SettingError(f"two channels would be named {channel}: name them under `channels`")
        fields[channel] = {"topic": topic}
    channels = {}
    for channel, own in fields.items():
        try:
            channels[channel] = ChannelSettings(**own)
        except SettingError as error:
            raise SettingError(f"channel {channel}: {error}") from None
    return channels


def names_in(text: str) -> list[str]:
    """The entries of a list as people type it."""
    return re.findall(r"""[^\s,;\[\]"']+""", text)
