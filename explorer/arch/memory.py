"""Which memory an opcode reads and writes, for keeping accesses in order."""

from explorer.arch.opcodes import UNIT_OF
from explorer.arch.operands import ROLES

SPACES = ("global", "shared", "local", "tensor")

_GLOBAL, _SHARED, _LOCAL, _TENSOR = range(len(SPACES))
_GENERIC = (_GLOBAL, _SHARED, _LOCAL)
ALL_SPACES = (*_GENERIC, _TENSOR)
_Spaces = tuple[int, ...]

_OPCODES_BY_EFFECT: dict[tuple[_Spaces, _Spaces], str] = {
    ((_GLOBAL,), ()): "LDG LDGMC SULD TEX TLD TLD4 TXD",
    ((), (_GLOBAL,)): "ATOMG REDG STG SUATOM SURED SUST",
    ((_SHARED,), ()): "BGMMA HGMMA IGMMA LDS LDSM QGMMA",
    ((), (_SHARED,)): "ATOMS REDAS STAS STS STSM",
    ((_LOCAL,), ()): "LDL",
    ((), (_LOCAL,)): "STL",
    (_GENERIC, ()): "LD",
    ((), _GENERIC): "ATOM RED ST",
    ((_GLOBAL,), (_SHARED,)): "LDGSTS UTMALDG",
    ((_SHARED,), (_GLOBAL,)): "UTMAREDG UTMASTG",
    ((), (_GLOBAL, _SHARED)): "UBLKCP UBLKRED",
    ((_TENSOR,), ()): "LDTM",
    ((), (_TENSOR,)): "STTM UTCATOMSWS UTCSHIFT",
    ((_SHARED,), (_TENSOR,)): "UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA",
}
_EFFECTS = {name: effect for effect, names in _OPCODES_BY_EFFECT.items() for name in names.split()}


def memory_effects(opcode: str) -> tuple[_Spaces, _Spaces]:
    """The spaces that it only reads, and those that it writes. A barrier counts as a write."""
    if opcode not in ROLES:
        return (), ALL_SPACES
    if UNIT_OF.get(opcode) == "sync":
        return (), (_GLOBAL, _SHARED, _TENSOR)
    return _EFFECTS.get(opcode, ((), ()))
