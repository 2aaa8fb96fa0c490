// mvcckit for engines in C11: flat snapshots, their reuse, transaction tables with their clean-up,
// and the invalidation ring. Compile src/c_api.cc as C++20 and link it, or depend on its Bazel or
// CMake target. SSI is apart, in c_ssi.h.
//
// A call that can fail returns a status. It writes its results through its last parameters, and
// only if the status is MVCCKIT_OK. Any call that returns a status and allocates may fail with
// MVCCKIT_NO_MEMORY. No call throws, and none calls back into the engine, so `longjmp` never passes
// through the library. A pointer may be null only where its comment says so, or if it points to an
// array whose count is zero.
//
// A count or size that no array can have, such as a negative number, is refused before anything is
// read or written for it: the call fails with MVCCKIT_MISUSE, or aborts the process if it returns
// no status. `mvcckit_ring_publish` and the `bytes_for` functions accept any count.
//
// An xid is a number that names one writing transaction. It has finished once the transaction has
// committed or aborted, so the engine must tell those outcomes apart itself. A snapshot is the set
// of xids that had finished at one instant. Every xid before its xmin had finished, and no xid from
// its xmax on had. Passing a `uint32_t` as a 64-bit xid does not compile in C; use
// `mvcckit_widen_xid`.
//
// The progress guarantees assume lock-free 64-bit atomics, and leave allocation aside.
// docs/guide/c.md is the guide.

#ifndef MVCCKIT_C_API_H_
#define MVCCKIT_C_API_H_

#include "mvcckit/c_base.h"
#include "mvcckit/c_clean_up.h"
#include "mvcckit/c_flat.h"
#include "mvcckit/c_reader.h"
#include "mvcckit/c_ring.h"
#include "mvcckit/c_table.h"

#endif  // MVCCKIT_C_API_H_
