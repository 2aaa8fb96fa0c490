// All of mvcckit's C++ in one include. It declares nothing of its own, and needs abseil.
//
// Each header below also stands alone, and compiles faster that way.

#ifndef MVCCKIT_MVCCKIT_H_
#define MVCCKIT_MVCCKIT_H_

#include "mvcckit/atomic_u64.h"
#include "mvcckit/begin_result.h"
#include "mvcckit/census.h"
#include "mvcckit/commit_log.h"
#include "mvcckit/conflict.h"
#include "mvcckit/csn_snapshot.h"
#include "mvcckit/csn_table.h"
#include "mvcckit/diagnosis.h"
#include "mvcckit/expirable_reader.h"
#include "mvcckit/flat_snapshot.h"
#include "mvcckit/horizon.h"
#include "mvcckit/invalidation_ring.h"
#include "mvcckit/lock.h"
#include "mvcckit/misuse.h"
#include "mvcckit/owner.h"
#include "mvcckit/pin.h"
#include "mvcckit/predicate_lock_types.h"
#include "mvcckit/predicate_locks.h"
#include "mvcckit/reader_id.h"
#include "mvcckit/result.h"
#include "mvcckit/scoped_transaction.h"
#include "mvcckit/shared_memory.h"
#include "mvcckit/snapshot.h"
#include "mvcckit/snapshot_cache.h"
#include "mvcckit/snapshot_import.h"
#include "mvcckit/snapshot_text.h"
#include "mvcckit/ssi.h"
#include "mvcckit/ssi_reads.h"
#include "mvcckit/standing_pin.h"
#include "mvcckit/subscriber_registry.h"
#include "mvcckit/table.h"
#include "mvcckit/table_options.h"
#include "mvcckit/transaction_reads.h"
#include "mvcckit/transaction_table.h"
#include "mvcckit/verdict.h"
#include "mvcckit/version.h"
#include "mvcckit/waiters.h"
#include "mvcckit/xid.h"
#include "mvcckit/xid_set.h"

#endif  // MVCCKIT_MVCCKIT_H_
