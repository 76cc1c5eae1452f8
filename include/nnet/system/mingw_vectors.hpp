// Keeps AVX from faulting under MinGW's GCC, which aligns the stack to 16 bytes and then moves
// wider vectors to it as if it had aligned them (GCC's bug 54412).
//
// The assembler is told to write each such move in its unaligned form, which is as fast. The option
// -Wa,-muse-unaligned-vector-move does the same, and unlike this it outlasts -flto.
#pragma once

#if defined(__MINGW64__) && defined(__x86_64__) && !defined(__clang__)
asm(R"(
.ifndef .Lnnet_unaligned_moves
.set .Lnnet_unaligned_moves, 1
.irp kind, ps, pd
.macro vmova\kind operands:vararg
vmovu\kind \operands
.endm
.endr
.irp kind, , 32, 64
.macro vmovdqa\kind operands:vararg
vmovdqu\kind \operands
.endm
.endr
.endif
)");
#endif
