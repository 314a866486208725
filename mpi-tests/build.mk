.PHONY: demo bench bench-verbs bench-programs test-apps

# mpicheck is built once for each MPI, as build/test/mpi/NAME/mpicheck.
MPICHECK_SOURCES := $(wildcard mpi-tests/mpicheck/*.c)
MPICHECK_INPUTS := $(MPICHECK_SOURCES) mpi-tests/mpicheck/check.h
MPICHECK_FLAGS = $(CFLAGS) -pthread -o $@ $(MPICHECK_SOURCES)
mpicheck = $(1:%=build/test/mpi/%/mpicheck)

TEST_PROGRAMS += $(call mpicheck,openmpi4 mpich4 openmpi5 mpich mpich43 asan) $(addprefix build/test/apps/,petsc idle-verbs)
APP_PROGRAMS += $(call mpicheck,mpich41 mvapich impi) $(addprefix build/test/apps/,hdf5 shmem-openmpi4 shmem-openmpi5)

# Where an MPI is missing nothing is built, and its tests say that they are skipped.
$(call mpicheck,openmpi4 mpich4): build/test/mpi/%4/mpicheck: $(MPICHECK_INPUTS)
	@mkdir -p $(@D)
	if command -v mpicc.$* >/dev/null; then mpicc.$* $(MPICHECK_FLAGS); fi

$(call mpicheck,asan): $(MPICHECK_INPUTS)
	@mkdir -p $(@D)
	if command -v mpicc.openmpi >/dev/null; then mpicc.openmpi -fsanitize=address $(MPICHECK_FLAGS); fi

# conda-forge's mpicc wants conda-forge's compiler.
$(call mpicheck,openmpi5 mpich mpich41 mpich43 mvapich): build/test/mpi/%/mpicheck: $(MPICHECK_INPUTS)
	@mkdir -p $(@D)
	if prefix=$$(ci/conda-env.sh $*); then \
		$(CC) $(MPICHECK_FLAGS) -isystem "$$prefix/include" -L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" -lmpi; \
	else test $$? -eq 77; fi

# conda-forge has Intel MPI without its headers. Its ABI is MPICH's.
$(call mpicheck,impi): $(MPICHECK_INPUTS)
	@mkdir -p $(@D)
	if headers=$$(ci/conda-env.sh mpich41) && prefix=$$(ci/conda-env.sh impi); then \
		$(CC) $(MPICHECK_FLAGS) -isystem "$$headers/include" -L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" -lmpi; \
	else test $$? -eq 77; fi

build/test/apps/petsc: PACKAGE := PETSc
build/test/apps/hdf5: PACKAGE := hdf5-openmpi
build/test/apps/petsc build/test/apps/hdf5: build/test/apps/%: mpi-tests/apps/%.c
	@mkdir -p $(@D)
	if pkg-config --exists $(PACKAGE); then mpicc.openmpi $(CFLAGS) -o $@ $< $$(pkg-config --cflags --libs $(PACKAGE)); fi

build/test/apps/idle-verbs: mpi-tests/apps/idle-verbs.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< -libverbs

build/test/apps/shmem-openmpi4: mpi-tests/apps/shmem.c
	@mkdir -p $(@D)
	if command -v mpicc.openmpi >/dev/null; then mpicc.openmpi $(CFLAGS) -o $@ $< -loshmem; fi

build/test/apps/shmem-openmpi5: mpi-tests/apps/shmem.c
	@mkdir -p $(@D)
	if prefix=$$(ci/conda-env.sh openmpi5); then \
		$(CC) $(CFLAGS) -o $@ $< -isystem "$$prefix/include" -L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" -loshmem; \
	else test $$? -eq 77; fi

# Other people's programs, and the MPIs that `make test` leaves out.
test-apps:
	@$(call deps,build demo test apps)
	@rm -f build/skipped.txt
	$(MAKE) test-programs $(APP_PROGRAMS)
	$(GO_TEST) ./mpi-tests -run '^TestApps' -apps
	@test ! -f build/skipped.txt || cat build/skipped.txt

MPICC ?= mpicc
MPIRUN ?= mpirun

# The MPI of the user's choice, which may differ from one run to the next.
$(call mpicheck,own): FORCE
	@mkdir -p $(@D)
	$(MPICC) $(MPICHECK_FLAGS)

demo:
	@$(call deps,build demo)
	$(MAKE) --no-print-directory all $(call mpicheck,own)
	@$(GO) run -trimpath ./mpi-tests/demo -mpirun '$(MPIRUN)'

# conda-forge has OSU only inside MVAPICH, whose ABI is MPICH's under another library name.
build/osu/libmpi.so.0:
	@mkdir -p $(@D)
	osu=$$(ci/conda-env.sh osu) && mpich=$$(ci/conda-env.sh mpich) || \
		{ echo "Build the OSU micro-benchmarks with your MPI, and name their directory in OSU_DIR." >&2; exit 1; }; \
	cp -r "$$osu/libexec/osu-micro-benchmarks/mpi" $(@D) && ln -sf "$$mpich/lib/libmpi.so.12" $@

build/test/bench build/test/crosstraffic: build/test/%: FORCE
	$(GO_BUILD) -o $@ ./mpi-tests/$*

BENCH_SOURCES := mpi-tests/bench/programs

# The compiler would inline the ring's short copies as `rep movs`, which is slower than the C library's memcpy.
build/test/bench-ring build/test/bench-wakeup: build/test/bench-%: $(BENCH_SOURCES)/%.c $(BENCH_SOURCES)/measure.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fno-builtin-memcpy -pthread -o $@ $<

build/test/bench-pingpong: $(wildcard $(BENCH_SOURCES)/pingpong*) $(BENCH_SOURCES)/measure.h | all
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Ibuild/include -o $@ $(filter %.c,$^) -lfabric -Lbuild/lib -lodl_tb5 -Wl,-rpath,'$$ORIGIN/../lib'

build/test/bench-stream: FORCE
	$(GO_BUILD) -o $@ ./$(BENCH_SOURCES)/stream

build/test/bench-stream.py: python/bench/stream.py
	install -D -m 644 $< $@

BENCH_CLIENTS := $(addprefix build/test/bench-,ring wakeup pingpong stream stream.py)
TEST_PROGRAMS += $(BENCH_CLIENTS)
BENCH_PROGRAMS := all build/test/bench build/test/crosstraffic $(BENCH_CLIENTS) $(call mpicheck,openmpi4)
BENCH = build/test/bench $(if $(HOSTS),-hosts '$(HOSTS)')
ifdef OSU_DIR
BENCH_PROGRAMS += $(call mpicheck,own)
BENCH += -osu '$(OSU_DIR)' -mpirun '$(MPIRUN)' -mpicheck $(call mpicheck,own)
else
BENCH_PROGRAMS += build/osu/libmpi.so.0 $(call mpicheck,mpich)
endif

# A cable's rows need none of the outside programs that the groups demo and bench have.
bench-programs:
	@$(call deps,build $(if $(HOSTS),,demo bench))
	$(MAKE) --no-print-directory $(BENCH_PROGRAMS)

bench: bench-programs
	$(BENCH) $(BENCH_FLAGS)

ROUNDS ?= 5

bench-verbs: bench-programs
	$(BENCH) -tests ib_send_lat,ib_write_lat,verbs_sleep -rounds '$(ROUNDS)' $(BENCH_FLAGS)
