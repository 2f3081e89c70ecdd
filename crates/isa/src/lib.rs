//! What bolt-web knows of x86-64, AArch64 and RISC-V 64.
