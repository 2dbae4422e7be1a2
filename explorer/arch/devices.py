"""GPUs as the cycle model sees them."""

import math
import numbers
import re
from dataclasses import dataclass, field

from explorer.arch.targets import Target
from explorer.errors import ExplorerError, whole_number


@dataclass(frozen=True)
class Device:
    """A GPU to estimate for. Common cards are known by name, such as "H100"."""

    arch: str
    sms: int
    clock_mhz: float
    bandwidth_gbs: float
    l2_bytes: int
    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "arch", str(Target.parse(self.arch)))
        object.__setattr__(self, "name", self.name or f"{self.arch} GPU with {self.sms} SMs")
        whole_number(self.sms, "A device's sms", least=1)
        whole_number(self.l2_bytes, "A device's l2_bytes")
        for what in ("clock_mhz", "bandwidth_gbs"):
            value = getattr(self, what)
            if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
                raise ExplorerError(f"A device's {what} must be a positive number, not {value!r}.")

    @property
    def target(self) -> Target:
        return Target.parse(self.arch)


_MIB = 2**20

# NVIDIA's nominal figures at boost clock; the data-centre cards from V100 on are the SXM parts.
# They have not been checked against cards. One card a target, so that it can be the default.
CARDS = (
    Device("sm_70", 80, 1530, 900, 6 * _MIB, name="V100"),
    Device("sm_75", 40, 1590, 320, 4 * _MIB, name="T4"),
    Device("sm_80", 108, 1410, 1555, 40 * _MIB, name="A100"),
    Device("sm_86", 82, 1695, 936, 6 * _MIB, name="RTX 3090"),
    Device("sm_89", 128, 2520, 1008, 72 * _MIB, name="RTX 4090"),
    Device("sm_90", 132, 1980, 3350, 50 * _MIB, name="H100"),
    Device("sm_100", 148, 1965, 8000, 126 * _MIB, name="B200"),
    Device("sm_120", 170, 2407, 1792, 96 * _MIB, name="RTX 5090"),
)


def card_named(name: str) -> Device:
    for card in CARDS:
        if _plain(card.name) == _plain(name):
            return card
    raise ExplorerError(
        f"No card is known as {name!r}. Use one of {', '.join(card.name for card in CARDS)}, "
        "or describe yours with ex.Device(arch, sms, clock_mhz, bandwidth_gbs, l2_bytes)."
    )


def default_card(target: Target) -> Device:
    """The known card of this target, or else one of this target sized like its nearest."""
    card = min(CARDS, key=lambda card: abs(card.target.sm - target.sm))
    if card.target.sm == target.sm:
        return card
    size = (card.sms, card.clock_mhz, card.bandwidth_gbs, card.l2_bytes)
    return Device(f"sm_{target.sm}", *size, name=f"sm_{target.sm} GPU sized like {card.name}")


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|[\s_-]", "", name.lower())
