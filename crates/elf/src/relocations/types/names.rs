//! The names of relocation types, as their psABIs have them today.

use std::borrow::Cow;

use object::elf::{self as abi, Machine, RelocationType};

/// Types that the `object` crate lacks, or knows by an older name: a prefix, and the names from a number on.
const CURRENT: &[(Machine, &str, u32, &str)] = &[
    (abi::EM_386, "R_386_", 7, "JUMP_SLOT"),
    (abi::EM_AARCH64, "R_AARCH64_", 580, "AUTH_ABS64"),
    (abi::EM_AARCH64, "R_AARCH64_", 1028, "TLS_DTPMOD64 TLS_DTPREL64 TLS_TPREL64"),
    (abi::EM_AARCH64, "R_AARCH64_", 1041, "AUTH_RELATIVE"),
    (abi::EM_ARM, "R_ARM_", 4, "LDR_PC_G0"),
    (abi::EM_ARM, "R_ARM_", 10, "THM_CALL"),
    (abi::EM_ARM, "R_ARM_", 12, "BREL_ADJ TLS_DESC"),
    (abi::EM_ARM, "R_ARM_", 24, "GOTOFF32 BASE_PREL GOT_BREL"),
    (abi::EM_ARM, "R_ARM_", 35, "LDR_SBREL_11_0_NC ALU_SBREL_19_12_NC ALU_SBREL_27_20_CK"),
    (abi::EM_ARM, "R_ARM_", 102, "THM_JUMP11 THM_JUMP8"),
    (abi::EM_ARM, "R_ARM_", 129, "THM_TLS_DESCSEQ16"),
    (
        abi::EM_ARM,
        "R_ARM_",
        132,
        "THM_ALU_ABS_G0_NC THM_ALU_ABS_G1_NC THM_ALU_ABS_G2_NC THM_ALU_ABS_G3 THM_BF16 THM_BF12 THM_BF18",
    ),
    (
        abi::EM_ARM,
        "R_ARM_",
        161,
        "GOTFUNCDESC GOTOFFFUNCDESC FUNCDESC FUNCDESC_VALUE TLS_GD32_FDPIC TLS_LDM32_FDPIC TLS_IE32_FDPIC",
    ),
    (abi::EM_BPF, "R_BPF_", 2, "64_ABS64 64_ABS32 64_NODYLD32"),
    (
        abi::EM_HEXAGON,
        "R_HEX_",
        1,
        "B22_PCREL B15_PCREL B7_PCREL LO16 HI16 32 16 8 GPREL16_0 GPREL16_1 GPREL16_2 GPREL16_3 HL16 B13_PCREL \
         B9_PCREL B32_PCREL_X 32_6_X B22_PCREL_X B15_PCREL_X B13_PCREL_X B9_PCREL_X B7_PCREL_X 16_X 12_X 11_X 10_X \
         9_X 8_X 7_X 6_X 32_PCREL COPY GLOB_DAT JMP_SLOT RELATIVE PLT_B22_PCREL GOTREL_LO16 GOTREL_HI16 GOTREL_32 \
         GOT_LO16 GOT_HI16 GOT_32 GOT_16 DTPMOD_32 DTPREL_LO16 DTPREL_HI16 DTPREL_32 DTPREL_16 GD_PLT_B22_PCREL \
         GD_GOT_LO16 GD_GOT_HI16 GD_GOT_32 GD_GOT_16 IE_LO16 IE_HI16 IE_32 IE_GOT_LO16 IE_GOT_HI16 IE_GOT_32 \
         IE_GOT_16 TPREL_LO16 TPREL_HI16 TPREL_32 TPREL_16 6_PCREL_X GOTREL_32_6_X GOTREL_16_X GOTREL_11_X \
         GOT_32_6_X GOT_16_X GOT_11_X DTPREL_32_6_X DTPREL_16_X DTPREL_11_X GD_GOT_32_6_X GD_GOT_16_X GD_GOT_11_X \
         IE_32_6_X IE_16_X IE_GOT_32_6_X IE_GOT_16_X IE_GOT_11_X TPREL_32_6_X TPREL_16_X TPREL_11_X \
         LD_PLT_B22_PCREL LD_GOT_LO16 LD_GOT_HI16 LD_GOT_32 LD_GOT_16 LD_GOT_32_6_X LD_GOT_16_X LD_GOT_11_X 23_REG \
         GD_PLT_B22_PCREL_X GD_PLT_B32_PCREL_X LD_PLT_B22_PCREL_X LD_PLT_B32_PCREL_X 27_REG",
    ),
    (abi::EM_MIPS, "R_MIPS_", 60, "PC21_S2 PC26_S2 PC18_S3 PC19_S2 PCHI16 PCLO16"),
    (
        abi::EM_MIPS,
        "R_MIPS16_",
        100,
        "26 GPREL GOT16 CALL16 HI16 LO16 TLS_GD TLS_LDM TLS_DTPREL_HI16 TLS_DTPREL_LO16 TLS_GOTTPREL \
         TLS_TPREL_HI16 TLS_TPREL_LO16",
    ),
    (abi::EM_MIPS, "R_MICROMIPS_", 133, "26_S1 HI16 LO16 GPREL16 LITERAL GOT16 PC7_S1 PC10_S1 PC16_S1 CALL16"),
    (
        abi::EM_MIPS,
        "R_MICROMIPS_",
        145,
        "GOT_DISP GOT_PAGE GOT_OFST GOT_HI16 GOT_LO16 SUB HIGHER HIGHEST CALL_HI16 CALL_LO16 SCN_DISP JALR \
         HI0_LO16",
    ),
    (abi::EM_MIPS, "R_MICROMIPS_", 162, "TLS_GD TLS_LDM TLS_DTPREL_HI16 TLS_DTPREL_LO16 TLS_GOTTPREL"),
    (abi::EM_MIPS, "R_MICROMIPS_", 169, "TLS_TPREL_HI16 TLS_TPREL_LO16"),
    (abi::EM_MIPS, "R_MICROMIPS_", 172, "GPREL7_S2 PC23_S2 PC21_S1 PC26_S1 PC18_S3 PC19_S2"),
    (abi::EM_MIPS, "R_MIPS_", 248, "PC32 EH"),
    (abi::EM_PPC, "R_PPC_", 37, "ADDR30"),
    (abi::EM_S390, "R_390_", 62, "PC12DBL PLT12DBL PC24DBL PLT24DBL"),
    (
        abi::EM_AMDGPU,
        "R_AMDGPU_",
        0,
        "NONE ABS32_LO ABS32_HI ABS64 REL32 REL64 ABS32 GOTPCREL GOTPCREL32_LO GOTPCREL32_HI REL32_LO REL32_HI",
    ),
    (abi::EM_AMDGPU, "R_AMDGPU_", 13, "RELATIVE64 REL16"),
];

pub(super) fn of(machine: Machine, kind: RelocationType) -> Option<Cow<'static, str>> {
    let current = CURRENT.iter().filter(|run| run.0 == machine).find_map(|&(_, prefix, first, names)| {
        Some([prefix, names.split(' ').nth(kind.0.checked_sub(first)? as usize)?].concat().into())
    });
    current.or_else(|| abi::machine_names(machine).r.name(kind).map(Cow::Borrowed))
}
