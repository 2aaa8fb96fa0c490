# Links PostgreSQL's object files with our glue. It is read after the Makefile in src/backend, and
# takes KIT, the checkout, and OUT, where it writes `ours` and `verifying`.

glue = $(KIT)/examples/postgres
kit_headers := $(shell find $(KIT)/include -name '*.h')
warnings = -Wall -Wextra -Wshadow -Wconversion -Werror
# The server's own flags for code generation, and ours for warnings.
compile = $(CC) -std=c11 $(filter-out -W%,$(CFLAGS)) $(warnings) $(filter -D%,$(CPPFLAGS)) \
  -isystem $(top_srcdir)/src/include -I$(KIT)/include -c $< -o $@

# The C++ libraries are static and unexported, since each mapping makes a backend slower to start.
abseil := $(shell pkg-config --libs-only-l absl_flat_hash_set)
link = $(CXX) $(filter-out %/sinvaladt.o %/predicate.o,$(call expand_subsys,$(OBJS))) $(filter $(OUT)/%,$^) \
  $(LDFLAGS) -static-libstdc++ -static-libgcc -Wl,-Bstatic,--start-group $(abseil) \
  -Wl,--end-group,-Bdynamic,--exclude-libs=libstdc++.a $(LIBS) -o $@ \
  -Wl,--wrap=GetSnapshotData,--wrap=RestoreSnapshot,--wrap=XidInMVCCSnapshot \
  -Wl,--wrap=LaunchParallelWorkers,--wrap=pg_export_snapshot,--wrap=BuildIndexValueDescription

both = c_api.o c_ssi.o invalidations.o serializable.o

$(OUT)/ours: $(addprefix $(OUT)/,snapshots.o $(both))
	$(link)

$(OUT)/verifying: $(addprefix $(OUT)/,verify.o eager_snapshots.o $(both))
	$(link) -Wl,--wrap=mvcckit_flat32_had_finished,--wrap=mvcckit_repin32,--wrap=mvcckit_ssi_split_page

$(OUT)/c_api.o $(OUT)/c_ssi.o: $(OUT)/c_%.o: $(KIT)/src/c_%.cc $(kit_headers)
	$(CXX) -std=c++20 -O2 -fvisibility=hidden -I$(KIT)/include -c $< -o $@

$(addprefix $(OUT)/,snapshots.o invalidations.o serializable.o): $(OUT)/%.o: $(glue)/%.c $(kit_headers)
	$(compile)

$(OUT)/verify.o: $(KIT)/tools/postgres/verify.c $(kit_headers)
	$(compile)

# Every recent xid goes to a flat snapshot, however short the list.
$(OUT)/eager_snapshots.o: $(glue)/snapshots.c $(kit_headers)
	$(compile) -DWORTH_A_BITMAP=0 -Wno-type-limits -D__wrap_GetSnapshotData=our_snapshot \
	  -D__wrap_XidInMVCCSnapshot=our_lookup
