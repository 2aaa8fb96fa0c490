// Wrong answers for the linker's --wrap to plant in our build. MVCCKIT_FAULT in the environment
// chooses one.

#include <stdlib.h>
#include <string.h>

#include "mvcckit/c_api.h"

bool __real_mvcckit_internal_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid);
void __real_mvcckit_read_pin_hold(mvcckit_read_pin* pin);
mvcckit_status __real_mvcckit_table_advance_horizons(mvcckit_table* table, mvcckit_horizons* out);

static bool has_fault(const char* name) {
  const char* const planted = getenv("MVCCKIT_FAULT");
  return planted != NULL && strcmp(planted, name) == 0;
}

bool __wrap_mvcckit_internal_had_finished(const mvcckit_snapshot* snapshot, uint64_t xid) {
  static unsigned lookups;
  if (++lookups % 1000 == 0 && has_fault("lookup")) return true;
  return __real_mvcckit_internal_had_finished(snapshot, xid);
}

void __wrap_mvcckit_read_pin_hold(mvcckit_read_pin* pin) {
  if (!has_fault("pin")) __real_mvcckit_read_pin_hold(pin);
}

mvcckit_status __wrap_mvcckit_table_advance_horizons(mvcckit_table* table, mvcckit_horizons* out) {
  const mvcckit_status status = __real_mvcckit_table_advance_horizons(table, out);
  if (has_fault("horizon")) out->main = out->oldest_running;
  if (has_fault("background")) out->main = out->full;
  return status;
}
