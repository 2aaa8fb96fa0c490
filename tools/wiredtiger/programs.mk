# Links our programs with both builds of WiredTiger, and WiredTiger's own tests with ours. It takes
# KIT, the checkout; BUILD, which has the builds; PYTHON_INCLUDE; and runs in the folder for its output.

here = $(KIT)/tools/wiredtiger
ours = $(BUILD)/ours
libraries = -pthread -ldl -lm
with_stock = $(BUILD)/stock/.libs/libwiredtiger.a $(libraries)
with_ours = $(ours)/.libs/libwiredtiger.a c_api.o -lstdc++ $(libraries) \
  $(shell pkg-config --libs absl_flat_hash_set)

# The programs that trial.py runs.
drivers = mix slow_checkpoint load
csuite = wt2323_join_visibility wt2535_insert_race
race: stock_load our_load
compare: $(foreach build,stock our faulty,$(build)_mix $(build)_slow_checkpoint)
suites: wt lang/python/wiredtiger/_wiredtiger.so checkpoint $(csuite)

c_api.o: $(KIT)/src/c_api.cc
	$(CXX) -std=c++20 -O2 -fPIC -fvisibility=hidden -ftls-model=initial-exec -I$(KIT)/include -c $< -o $@

$(drivers:=.o) faults.o: %.o: $(here)/%.c
	$(CC) -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Wshadow -Wconversion -Werror -I$(KIT) \
	  -I$(KIT)/include -isystem $(BUILD)/stock -c $< -o $@

%_slow_checkpoint: LDFLAGS = -Wl,--wrap=pwrite,--wrap=fdatasync

stock_%: %.o
	$(CC) $< $(with_stock) $(LDFLAGS) -o $@

our_%: %.o c_api.o
	$(CC) $< $(with_ours) $(LDFLAGS) -o $@

faulty_%: %.o faults.o c_api.o
	$(CC) $< faults.o $(with_ours) $(LDFLAGS) -o $@ \
	  -Wl,--wrap=mvcckit_internal_had_finished,--wrap=mvcckit_read_pin_hold \
	  -Wl,--wrap=mvcckit_table_advance_horizons

# WiredTiger's own programs, whose warnings are not ours to mend.
theirs = $(CC) -std=gnu11 -w -D_GNU_SOURCE -I$(ours) -I$(ours)/src/include -I$(ours)/test/utility \
  -I$(KIT) -I$(KIT)/include
utility = $(wildcard $(ours)/test/utility/*.c)

wt: $(wildcard $(ours)/src/utilities/*.c) c_api.o
	$(theirs) $(filter %.c,$^) $(with_ours) -o $@

checkpoint: $(wildcard $(ours)/test/checkpoint/*.c) c_api.o
	$(theirs) $(filter %.c,$^) $(utility) $(with_ours) -o $@

$(csuite): %: $(ours)/test/csuite/%/main.c c_api.o
	$(theirs) $< $(utility) $(with_ours) -o $@

# The bindings that come with the source are for Python 2.
lang/python/wiredtiger/_wiredtiger.so: c_api.o
	mkdir -p lang/python
	cp -R $(ours)/lang/python/wiredtiger lang/python
	swig -python -DPY_MAJOR_VERSION=3 -threads -O -nodefaultctor -nodefaultdtor -w451 -I$(ours) \
	  -outdir lang/python -o bindings.c $(ours)/lang/python/wiredtiger.i
	mv lang/python/wiredtiger.py lang/python/wiredtiger/__init__.py
	$(theirs) -fPIC -shared -I$(PYTHON_INCLUDE) bindings.c $(with_ours) -o $@
