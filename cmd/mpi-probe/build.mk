ALL += build/lib/odl/mpi-probe

build/lib/odl/mpi-probe: cmd/mpi-probe/probe.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< -ldl
