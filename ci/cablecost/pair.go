package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"odl/ci/cablecost/job"
)

// setup says how to start a pair.
type setup struct {
	transport string
	// zeroCopy is ODL_ZERO_COPY.
	zeroCopy  string
	isRelease bool
	// isTimed takes the end that does not count its copies, since that costs time.
	isTimed bool
}

// pair is two ends, one on each host.
type pair struct {
	setup
	ends []*child
}

type child struct {
	*exec.Cmd
	workloads io.WriteCloser
	results   *json.Decoder
	pages     []uint64
}

func startPair(s setup, devices []string) (*pair, error) {
	p, program := &pair{setup: s}, os.Args[0]+"-end"
	if s.isTimed {
		program += "-timed"
	}
	if s.isRelease {
		program = filepath.Join(os.Getenv("CABLECOST_RELEASE"), "build/test/cablecost-end")
	}
	addressFile := filepath.Join(os.TempDir(), "cablecost-address")
	// Host b listens, and says so before a starts.
	// Each has a processor of its own, as a rank would. Go would then run only one goroutine at a time.
	for _, end := range []struct{ host, device, cpu string }{{"b", devices[1], "1"}, {"a", devices[0], "0"}} {
		c := &child{Cmd: exec.Command("taskset", "-c", end.cpu, "nsenter", "--net=/run/netns/"+end.host, program, end.host, s.transport, addressFile)}
		c.Env = append(os.Environ(), "GOMAXPROCS=2", "ODL_LINK=tb", "ODL_DEVICES="+end.device, "ODL_ZERO_COPY="+s.zeroCopy)
		c.Stderr = os.Stderr
		workloads, inErr := c.StdinPipe()
		results, outErr := c.StdoutPipe()
		err := errors.Join(inErr, outErr)
		if err == nil {
			err = c.Start()
		}
		if err == nil {
			c.workloads, c.results = workloads, json.NewDecoder(results)
			p.ends = append(p.ends, c)
			var first job.Result
			err = c.results.Decode(&first)
			c.pages = first.Pages
		}
		if err != nil {
			p.kill()
			return nil, fmt.Errorf("starting %s on host %s: %w", s.transport, end.host, err)
		}
	}
	return p, nil
}

// run returns the time at host b, which receives the stream, and the copies at both.
func (p *pair) run(w job.Workload) (total job.Result, err error) {
	for _, c := range p.ends {
		if err := json.NewEncoder(c.workloads).Encode(w); err != nil {
			return total, err
		}
	}
	for i, c := range p.ends {
		var r job.Result
		if err := c.results.Decode(&r); err != nil {
			return total, fmt.Errorf("an end has failed: %w", err)
		}
		if i == 0 {
			total.Elapsed = r.Elapsed
		}
		total.CopiedBytes += r.CopiedBytes
	}
	return total, nil
}

func (p *pair) stop() (err error) {
	for _, c := range p.ends {
		err = errors.Join(err, c.workloads.Close())
	}
	for _, c := range p.ends {
		err = errors.Join(err, c.Wait())
	}
	return err
}

func (p *pair) kill() {
	for _, c := range p.ends {
		_ = c.Process.Kill()
	}
	_ = p.stop() // reports the kill
}
