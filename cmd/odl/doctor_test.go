package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/doctor"
	"odl/internal/testrun"
)

// examine runs odl doctor with only dir on PATH, and returns what it found for a step.
func examine(t *testing.T, step, dir string, env []string, options ...string) doctor.Finding {
	result := testrun.Start(t, testrun.Command{
		Args: append([]string{testrun.Built(t, "bin/odl"), "doctor", "--json"}, options...),
		Env:  append(env, "PATH="+dir),
	}).Wait()
	require.NotEmpty(t, result.Stdout, result.Output)
	for _, f := range jsonLines[[]doctor.Finding](t, result.Stdout)[0] {
		if f.Step == step {
			if f.Verdict == doctor.Broken {
				assert.Equal(t, exitFailure, result.Code)
			}
			return f
		}
	}
	require.FailNow(t, "the step is missing", result.Output)
	return doctor.Finding{}
}

// wrapOpenMPI returns a directory whose mpiexec runs the real one after a line of shell.
func wrapOpenMPI(t *testing.T, line string) string {
	dir := t.TempDir()
	script := "#!/bin/sh\nPATH=/usr/bin:/bin\n" + line + "\nexec " + testrun.Tool(t, "mpiexec.openmpi") + ` "$@"` + "\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mpiexec"), []byte(script), 0o755))
	return dir
}

func TestDoctorRunsAJobWithEachMPI(t *testing.T) {
	for env, name := range map[string]string{"mpich": "MPICH 5", "openmpi5": "Open MPI 5"} {
		t.Run(env, func(t *testing.T) {
			f := examine(t, "mpi", testrun.Conda(t, env)+"/bin", nil)
			assert.Equal(t, doctor.OK, f.Verdict, f)
			assert.Contains(t, f.Detail, name)
		})
	}
}

func TestDoctorCatchesAnMPIThatFallsBack(t *testing.T) {
	const bypass = "export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm"
	f := examine(t, "mpi", wrapOpenMPI(t, bypass), nil)
	assert.Equal(t, doctor.Broken, f.Verdict)
	assert.Contains(t, f.Detail, "over another transport")

	f = examine(t, "mpi", wrapOpenMPI(t, "export OMPI_MCA_mtl=^ofi,psm,psm2"), nil)
	assert.Equal(t, doctor.Warning, f.Verdict, f)
	assert.Contains(t, f.Fix, "--via verbs")
}

func TestDoctorNamesABadSetting(t *testing.T) {
	f := examine(t, "transport", t.TempDir(), []string{"ODL_LINK=wifi"})
	assert.Equal(t, doctor.Broken, f.Verdict)
	assert.Contains(t, f.Detail, "ODL_LINK")
}

func TestDoctorNamesALinkThatCarriesNothing(t *testing.T) {
	f := examine(t, "transport", t.TempDir(), []string{"ODL_LINK=sim", "ODL_SIM=unplug=0s", "ODL_TIMEOUT=100ms"})
	assert.Equal(t, doctor.Broken, f.Verdict)
	assert.Contains(t, f.Detail, "cannot exchange data")
}

func TestBundle(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bug report")
	f := examine(t, "mpi", wrapOpenMPI(t, ""), []string{"API_TOKEN=hunter2", "ODL_LOG=info", "NCCL_NET=IB"}, "--bundle", dir)
	assert.Equal(t, doctor.OK, f.Verdict, f)
	logs, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	var all strings.Builder
	for _, log := range logs {
		text, err := os.ReadFile(log)
		require.NoError(t, err)
		all.Write(text)
	}
	for _, want := range []string{"ran a job over odl", "rank 1 checked", "ODL_LOG=info", "NCCL_NET=IB", "Linux version"} {
		assert.Contains(t, all.String(), want)
	}
	assert.NotContains(t, all.String(), "hunter2")

	again := testrun.Start(t, testrun.Command{Args: []string{testrun.Built(t, "bin/odl"), "doctor", "--bundle", dir}}).Wait()
	assert.Contains(t, again.Output, "is not empty")
}
