package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// install makes a library directory of empty files.
func install(t *testing.T, prefix string) string {
	lib := filepath.Join(t.TempDir(), prefix, "lib")
	require.NoError(t, os.MkdirAll(filepath.Join(lib, "libfabric"), 0o755))
	for _, name := range []string{"libodl_tb5.so", "libodl_tb5_verbs.so", "libfabric/libodl-fi.so"} {
		require.NoError(t, os.WriteFile(filepath.Join(lib, name), nil, 0o644))
	}
	return lib
}

func plan(t *testing.T, via Via, lib string, environ ...string) *Plan {
	p, err := NewPlan(via, lib, environ)
	require.NoError(t, err)
	return p
}

func TestAnotherTransportIsReplacedAloud(t *testing.T) {
	p := plan(t, ViaOFI, install(t, "usr"), "FI_PROVIDER=tcp", "HOME=/home/a")
	assert.Subset(t, p.Environ(), []string{"FI_PROVIDER=odl", "HOME=/home/a"})
	assert.NotContains(t, p.Environ(), "FI_PROVIDER=tcp")
	assert.Equal(t, []string{`FI_PROVIDER=odl replaces "tcp"`}, p.Replaced)
}

func TestChoicesThatStayOnODLAreKept(t *testing.T) {
	lib := install(t, "usr")
	p := plan(t, ViaVerbs, lib, "UCX_TLS=ud_verbs,self", "UCX_NET_DEVICES=mlx5_0:1",
		"LD_PRELOAD=libtrace.so", "MPIR_CVAR_NOLOCAL=0")
	assert.Subset(t, p.Settings(), []string{
		"UCX_TLS=ud_verbs,self", "UCX_NET_DEVICES=odl_tb5_0:1", "MPIR_CVAR_NOLOCAL=0",
		"LD_PRELOAD=" + lib + "/libodl_tb5_verbs.so:libtrace.so",
	})
}

func TestPlanningTwiceChangesNothing(t *testing.T) {
	for _, via := range []Via{ViaOFI, ViaVerbs} {
		lib := install(t, "my tools")
		once := plan(t, via, lib, "ODL_LINK=sim")
		twice := plan(t, via, lib, once.Environ()...)
		assert.Equal(t, once.Environ(), twice.Environ())
		assert.Empty(t, twice.Replaced)
	}
}

func TestTheUsersForwardingListIsExtended(t *testing.T) {
	p := plan(t, ViaOFI, install(t, "usr"), "OMPI_MCA_mca_base_env_list=MINE=1", "ODL_LINK=sim")
	assert.Subset(t, strings.Split(p.get("OMPI_MCA_mca_base_env_list"), ";"),
		[]string{"MINE=1", "ODL_LINK", "FI_PROVIDER", "FI_PROVIDER_PATH"})
	assert.Empty(t, p.get("OMPI_MCA_mca_base_env_list_internal"))
}

func TestUnusableInstallations(t *testing.T) {
	_, err := NewPlan(ViaOFI, t.TempDir(), nil)
	assert.ErrorContains(t, err, "libodl_tb5.so")
	_, err = NewPlan(ViaOFI, install(t, "a:b"), nil)
	assert.ErrorContains(t, err, "colon")
}

func TestCheckCommand(t *testing.T) {
	p := plan(t, ViaOFI, install(t, "usr"))
	for command, complaint := range map[string]string{
		"mpirun -n 2 --mca pml cm -x FI_PROVIDER ./a":   "",
		"mpiexec -genv FI_PROVIDER odl ./a":             "",
		"mpirun --mca osc pt2pt ./a -x":                 "",
		"./a --mca pml ob1":                             "",
		"/usr/bin/mpirun.openmpi --mca pml ob1 ./a":     `pml to "ob1"`,
		"mpirun -x FI_PROVIDER=tcp ./a":                 `FI_PROVIDER to "tcp"`,
		"mpiexec -genv MPIR_CVAR_CH4_NETMOD ucx ./a":    `NETMOD to "ucx"`,
		"mpiexec.hydra -n 1 ./a : -env FI_PROVIDER=shm": `FI_PROVIDER to "shm"`,
		"mpiexec -genvnone ./a":                         "-genvnone",
	} {
		if err := p.CheckCommand(strings.Fields(command)); complaint == "" {
			assert.NoError(t, err, command)
		} else {
			assert.ErrorContains(t, err, complaint, command)
		}
	}
}
