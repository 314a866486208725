package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"odl/internal/tcpport"
)

// sleeps counts voluntary context switches. A wait that only polls has none.
type sleeps struct {
	// Callers are the programs' main threads, which make the blocking calls.
	Callers float64 `json:"calling_threads"`
	// AllThreads adds odl's progress thread and the Go runtime's threads.
	AllThreads float64 `json:"all_threads"`
}

func (s sleeps) String() string { return fmt.Sprintf("%.2f (%.2f)", s.Callers, s.AllThreads) }

// exited is what is known of processes that have ended.
type exited struct {
	output string
	sleeps sleeps
}

var (
	voluntarySwitches = regexp.MustCompile(`(?m)^voluntary_ctxt_switches:\s*(\d+)`)
	sleepsLine        = regexp.MustCompile(`(?m)^sleeps: .*`)
)

// runProcess runs a command until it ends, or ends it when ctx does.
func runProcess(ctx context.Context, words []string) (exited, error) {
	var output strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = &output, &output
	// A launcher ends its ranks only if it gets the chance.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		return exited{}, err
	}
	callers, uncounted := mainThreadSleeps(cmd.Process.Pid)
	err := errors.Join(cmd.Wait(), uncounted)
	ended := exited{output: output.String(), sleeps: sleeps{Callers: callers}}
	if cmd.ProcessState == nil {
		return ended, err
	}
	ended.sleeps.AllThreads = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Nvcsw)
	// A program's own count leaves out its start, where loading libfabric alone sleeps a thousand times.
	if own := sleepsLine.FindString(ended.output); own != "" && err == nil {
		_, err = fmt.Sscanf(own, "sleeps: %f %f", &ended.sleeps.Callers, &ended.sleeps.AllThreads)
	}
	return ended, err
}

// mainThreadSleeps waits for a child to end, and does not reap it. Until it is reaped, /proc has its
// main thread's own count; wait4 gives only the sum over all threads.
func mainThreadSleeps(pid int) (float64, error) {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err != nil {
		return 0, fmt.Errorf("waiting for process %d: %w", pid, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	found := voluntarySwitches.FindSubmatch(status)
	if found == nil {
		return 0, fmt.Errorf("/proc/%d/status does not count context switches", pid)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// execute runs the commands. The client's output comes first.
func (c commands) execute(ctx context.Context) (exited, error) {
	if c.server == nil {
		return runProcess(ctx, c.client)
	}
	serving, stopServer := context.WithCancel(ctx)
	defer stopServer()
	var server exited
	var serverErr error
	served := make(chan struct{})
	go func() {
		defer close(served)
		server, serverErr = runProcess(serving, c.server)
	}()
	for c.port != 0 && !tcpport.IsListening(c.port) {
		select {
		case <-served:
			return server, errors.Join(errors.New("the server ended before it listened"), serverErr)
		case <-time.After(10 * time.Millisecond):
		}
	}

	client, err := runProcess(ctx, c.client)
	stopped := err != nil || c.endless
	if stopped {
		stopServer()
	}
	<-served
	if !stopped {
		err = serverErr
	}
	total := sleeps{client.sleeps.Callers + server.sleeps.Callers, client.sleeps.AllThreads + server.sleeps.AllThreads}
	return exited{client.output + server.output, total}, err
}
