package launch

import (
	"maps"
	"slices"
	"strings"
)

const mcaPrefix = "OMPI_MCA_"

// configureOpenMPI serves versions 4 and 5. Naming a component that a version lacks is fatal, and
// Debian's configuration file excludes the ones that we need unless the environment speaks up.
func configureOpenMPI(p *Plan) error {
	// osc/sm stays for MPI_Win_allocate_shared. Only version 5 lets us rank it last for the rest.
	p.prefer(mcaPrefix+"osc_sm_priority", "1")

	if p.via == ViaVerbs {
		p.require(mcaPrefix+"pml", "ucx")
		p.force(mcaPrefix+"pml_ucx_tls", "any")
		p.force(mcaPrefix+"pml_ucx_devices", "any")
		p.force(mcaPrefix+"osc", "ucx,sm")
		p.force(mcaPrefix+"btl", "self")
		return nil
	}
	p.require(mcaPrefix+"pml", "cm")
	p.require(mcaPrefix+"mtl", "ofi")
	// One-sided traffic takes osc/rdma, which runs over a btl.
	p.force(mcaPrefix+"osc", "^ucx")
	p.force(mcaPrefix+"btl", "self,ofi")
	p.force(mcaPrefix+"osc_rdma_btls", "ofi")
	// Below osc/sm in version 4, whose osc/rdma also maps the allocated windows of one host, and
	// then crashes in MPI_Compare_and_swap.
	p.prefer(mcaPrefix+"osc_rdma_priority", "20")
	return nil
}

func configureMPICH(p *Plan) error {
	if p.via == ViaVerbs {
		p.require("MPIR_CVAR_CH4_NETMOD", "ucx")
	} else {
		p.require("MPIR_CVAR_CH4_NETMOD", "ofi")
		// An MPICH built for UCX alone, as Debian's is, ignores that. A transport that does not
		// exist stops it, and UCX quotes the name in its complaint.
		p.force("UCX_TLS", "this_mpi_needs_odl_run_via_verbs")
	}
	// Otherwise ranks on one host use MPICH's own shared memory, whatever ODL_LINK says.
	p.prefer("MPIR_CVAR_NOLOCAL", "1")
	return nil
}

// forwardThroughOpenMPI sends our settings and the user's ODL_* variables to remote ranks. MPICH
// and Slurm send the whole environment; Open MPI sends only its own variables unless told.
func forwardThroughOpenMPI(p *Plan) {
	names := slices.Collect(maps.Keys(p.settings))
	for name := range p.inherited {
		if strings.HasPrefix(name, "ODL_") {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, mcaPrefix) })
	slices.Sort(names)

	// Version 4 refuses mpirun -x together with the public list, but accepts it with the list that
	// tuning files fill. It also refuses both lists together.
	list := mcaPrefix + "mca_base_env_list"
	if _, own := p.inherited[list]; !own {
		list += "_internal"
	}
	const patterns = "PMIX_MCA_pmdl_ompi_include_envars" // version 5
	p.prefer(patterns, "OMPI_*,OPAL_*")
	p.prepend(patterns, ",", "ODL_*")
	for _, name := range slices.Backward(names) {
		p.prepend(list, ";", name)
		p.prepend(patterns, ",", name)
	}
}
