package front

// Every export passes the gate of package guest, which may refuse it with a negated errno value.
// So each returns a C.int, or nothing.

// #cgo CFLAGS: -I${SRCDIR}/../../internal/guest
// #cgo CFLAGS: -Dcrosscall2=odl_gate_negated_errno -D_cgo_wait_runtime_init_done=odl_gate_waits
import "C"

import _ "odl/internal/guest"
