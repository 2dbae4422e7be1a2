"""What each opcode does with the operands that nvdisasm prints.

It was found by comparing with `nvdisasm -plr`, as the tests still do. A "value" is an operand
that is not a predicate. An opcode that is not in `ROLES` is not understood.
"""

from typing import NamedTuple


class Role(NamedTuple):
    # The results, which come first, each if one stands there: v is a value, and p a predicate.
    results: str
    # The reuse slots of the values that it reads; "-" is none.
    slots: str = ""


_OPCODES_BY_ROLE = {
    Role("vpp", "abc"): """
        BMMA BMSK DFMA DMMA DMUL FFMA FFMA2 FHFMA FHFMA2 FHMUL2 FMNMX FMNMX3 FMUL FMUL2 FSEL FSET
        HFMA2 HMMA HMNMX2 HMUL2 IADD IADD3 IDP IMAD IMMA IMUL LEA OMMA PRMT QMMA SEL SGXT SHF
        VABSDIFF VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX3 VISET F2FP F2IP I2IP""",
    Role("vpp", "ac"): "DADD FADD FADD2 FHADD FHADD2 FSWZADD HADD2 HSET2",
    Role("vp", "b"): "BREV F2F F2I FLO FRND I2F I2FP I2I IABS MOV MUFU POPC",
    Role("ppvpp", "ab"): "IMNMX VIMNMX",
    Role("pv", "abc"): "LOP3",
    Role("pp", "ab"): "FSETP ISETP",
    Role("pp", "ac"): "DSETP HSETP2",
    Role("pp", "abc"): "PLOP3",
    Role("p", "ab"): "FCHK",
    Role("v", "-a"): "P2R",
    Role("v", "a"): "R2P",
    Role("pv", "a"): "R2UR",
    Role("vpp"): """
        UBMSK UBREV UCLEA UF2F UF2FP UF2I UF2IP UFADD UFFMA UFHADD UFHFMA UFLO UFMNMX UFMUL UFRND
        UFSEL UFSET UI2F UI2FP UI2I UI2IP UIABS UIADD3 UIMAD ULEA UMOV UPOPC UPRMT USEL USGXT USHF
        UVIADD""",
    Role("ppvpp"): "UIMNMX UVIMNMX",
    Role("pp"): "UFSETP UISETP UPLOP3",
    Role("vp"): "B2R VOTE VOTEU",
    Role("pv"): """
        ATOM ATOMG ATOMS BMOV CREDUX CS2R CS2UR ELECT LD LDC LDCU LDGMC LDL LDS LDSM LDTM LEPC
        MATCH MOV64IUR MOVM QSPC REDUX RPCMOV S2R S2UR SHFL SUATOM SULD SYNCS ULDC ULEPC ULOP3 UP2UR
        UR2UP UTCATOMSWS""",
    Role("v"): "BGMMA HGMMA IGMMA QGMMA",
    Role("pvv"): "LDG TEX TLD TLD4 TMML TXD TXQ",
    Role("p"): "USETMAXREG",
    Role(""): """
        ACQBULK ACQSHMINIT ARRIVES BAR BPT BRA BREAK BRX BRXU BSSY BSYNC CALL CCTL CGAERRBAR DEPBAR
        ENDCOLLECTIVE ERRBAR EXIT FENCE JMP JMX JMXU KILL LDGDEPBAR LDGSTS MEMBAR NANOSLEEP NOP
        PMTRIG PREEXIT RED REDAS REDG RET ST STAS STG STL STS STSM STTM SURED SUST UBLKCP UBLKPF
        UBLKRED UCGABAR_ARV UCGABAR_WAIT UGETNEXTWORKID USETSHMSZ UTCBAR UTCCP UTCHMMA UTCIMMA
        UTCOMMA UTCQMMA UTCSHIFT UTMACCTL UTMACMDFLUSH UTMALDG UTMAPF UTMAREDG UTMASTG
        UVIRTCOUNT WARPGROUP WARPSYNC YIELD""",
}
ROLES = {opcode: role for role, names in _OPCODES_BY_ROLE.items() for opcode in names.split()}
