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


def chosen_tracker(values: Mapping[str, Any]) -> "BaseTracker":
    if TrackerChoice.pick(values).tracker == "siamrpn":
        from tiercel.tracking.siamrpn import SiamRpnTracker

        return SiamRpnTracker(None, SiamRpnSettings.pick(values))
    if values.get("model"):
        raise SettingError("KCF uses no model: set tracker to siamrpn, or leave model out")
    from tiercel.tracking.kcf import KcfTracker

    return KcfTracker(KcfSettings.pick(values))
