#include "textflag.h"

#define AHEAD 1024

TEXT ·copyLines(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ size+16(FP), CX

line:
	// PREFETCHW AHEAD(DI), which the assembler lacks.
	BYTE $0x0f; BYTE $0x0d; BYTE $0x8f; LONG $AHEAD
	PREFETCHT0 AHEAD(SI)
	VMOVDQU    (SI), Y0
	VMOVDQU    32(SI), Y1
	VMOVDQU    Y0, (DI)
	VMOVDQU    Y1, 32(DI)
	ADDQ       $64, SI
	ADDQ       $64, DI
	SUBQ       $64, CX
	JNZ        line
	VZEROUPPER
	RET

TEXT ·prefetch(SB), NOSPLIT, $0-8
	MOVQ       line+0(FP), SI
	PREFETCHT0 (SI)
	RET
