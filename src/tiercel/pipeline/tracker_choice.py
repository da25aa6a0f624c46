"""The tracker that a node's or a command's settings ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tiercel.errors import SettingError
from tiercel.settings import Settings, setting
from tiercel.tracking.settings import KcfSettings, SiamRpnSettings

if TYPE_CHECKING:
    from tiercel.tracking.base import BaseTracker


@dataclass(frozen=True)
class TrackerChoice(Settings):
    """Which tracker follows the targets."""

    tracker: str = setting(
        "kcf", "kcf is faster, and siamrpn more accurate.", choices=("kcf", "siamrpn"), live=False
    )


def checked_choice(values: Mapping[str, Any]) -> str:
    """A setting of the other tracker would have no effect, so it is refused."""
    choice = TrackerChoice.pick(values).tracker
    own, other = (KcfSettings, SiamRpnSettings)[:: 1 if choice == "kcf" else -1]
    for name, value in other.own(values).items():
        if name not in own.declarations() and value != other.declarations()[name].default:
            raise SettingError(f"{choice} has no {name}: leave it out, or set tracker to the other")
    return choice


def chosen_tracker(values: Mapping[str, Any]) -> "BaseTracker":
    if checked_choice(values) == "siamrpn":
        from tiercel.tracking.siamrpn import SiamRpnTracker

        return SiamRpnTracker(None, SiamRpnSettings.pick(values))
    from tiercel.tracking.kcf import KcfTracker

    return KcfTracker(KcfSettings.pick(values))
