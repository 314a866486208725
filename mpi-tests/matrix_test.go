package mpitests

import (
	"fmt"
	"testing"
	"time"
)

// runAll gives one-sided traffic a job of its own, because it takes another road through Open MPI
// and must show in the counters by itself. So do threads, which change how the MPI opens us.
func (c check) runAll(t *testing.T) {
	t.Run("p2p+coll", func(t *testing.T) { c.run(t, "p2p", "coll") })
	t.Run("rma", func(t *testing.T) { c.run(t, "rma") })
	t.Run("threads", func(t *testing.T) { c.run(t, "threads") })
}

func TestLibfabric(t *testing.T) {
	forEach(t, withLibfabric, func(t *testing.T, m mpi) {
		for _, n := range []network{shm, sim, twoHosts, lossySim} {
			for _, ranks := range []int{2, 4} {
				t.Run(fmt.Sprint(n.name, "-", ranks), check{mpi: m, via: "ofi", network: n, ranks: ranks}.runAll)
			}
		}
	})
}

// MPICH before 5.0.2 first asks for API version 0. TestAppsMPICHFamily has the others of its kind.
func TestOlderMPICH(t *testing.T) {
	check{mpi: mpich43, network: lossySim, ranks: 2}.runAll(t)
}

func TestOpenMPIWithOB1(t *testing.T) {
	forEach(t, []mpi{openMPI4, openMPI5}, func(t *testing.T, m mpi) {
		check{mpi: m, network: lossySim, ranks: 2, env: []string{"OMPI_MCA_pml=ob1"}}.run(t, "rare", "coll", "rma")
	})
}

func TestUCX(t *testing.T) {
	forEach(t, withUCX, func(t *testing.T, m mpi) {
		var options []string
		if m == mpich5 {
			// Its UCX module misses messages from other nodes with MPI_ANY_SOURCE, on any transport.
			options = []string{"-e"}
		}
		for name, env := range map[string][]string{"rc": nil, "ud": {"UCX_TLS=ud_verbs,self"}} {
			for _, n := range []network{sim, lossySim} {
				t.Run(name+"-"+n.name, check{mpi: m, via: "verbs", network: n, ranks: 2, env: env, options: options}.runAll)
			}
		}
		t.Run("rc-two-hosts-4", func(t *testing.T) {
			check{mpi: m, via: "verbs", network: twoHosts, ranks: 4, options: []string{"-m", "128k", "-n", "20"}}.run(t, "alltoall", "coll")
		})
	})
}

// With one core a rank, the threads take turns on it, and UCX polls with a spin lock held.
func TestAThreadThatWaitsLetsOthersSend(t *testing.T) {
	for via, mpis := range map[string][]mpi{"ofi": withLibfabric, "verbs": withUCX} {
		t.Run(via, func(t *testing.T) {
			forEach(t, mpis, func(t *testing.T, m mpi) {
				check{mpi: m, via: via, network: sim, ranks: 2, bind: true, options: []string{"-m", "1k", "-n", "5"}}.run(t, "waiter")
			})
		})
	}
}

// Touching 4 GiB for the first time can take minutes in a virtual machine.
func TestMessageOver2GiB(t *testing.T) {
	for m, n := range map[mpi]network{openMPI4: sim, openMPI5: shm, mpich5: sim} {
		t.Run(m.name, func(t *testing.T) {
			check{mpi: m, via: "ofi", network: n, ranks: 2, deadline: 5 * time.Minute}.run(t, "huge")
		})
	}
}

func TestAllToAllOnFourHosts(t *testing.T) {
	fourHosts := network{pretendHosts: 4}
	check{mpi: mpich5, via: "ofi", network: fourHosts, ranks: 16, options: []string{"-m", "64k"}}.run(t, "alltoall")
}

func TestSweep(t *testing.T) {
	check{mpi: openMPI4, via: "ofi", network: twoHosts, ranks: 2}.run(t, "sweep", "posted", "unexpected")
}
