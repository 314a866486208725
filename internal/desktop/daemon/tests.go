package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/device"
	"odl/internal/linktest"
	"odl/internal/linktest/report"
)

// keptTests is how many tests are remembered, and so how many can wait.
const keptTests = 64

// The states of a test.
const (
	queued    = "queued"
	running   = "running"
	completed = "completed"
	failed    = "failed"
	cancelled = "cancelled"
)

var errCancelled = errors.New("cancelled")

// clientDefaults are those of `odl client`.
var clientDefaults = linktest.Trial{Duration: 10 * time.Second, Streams: 4, LoadSize: 1 << 20, Warmup: 10}

// tests runs link tests one at a time, in the order asked.
type tests struct {
	*daemon
	mu   sync.Mutex
	list []*test
}

type test struct {
	id     string
	cancel context.CancelCauseFunc
	// done is closed once this test and all before it have ended.
	done chan struct{}

	state, step string
	percent     uint32
	// result is empty until the test has ended.
	result string
}

func (t *tests) start(index int32, name string) (string, error) {
	d, err := t.cables.find(index)
	if err != nil {
		return "", err
	}
	// OdinLink's daemon and tray each have their own name for latency-load.
	kinds, err := linktest.ParseTests(strings.NewReplacer("_under_", "-", "_", "-").Replace(strings.ToLower(name)))
	if err != nil {
		return "", invalidArgument.Errorf("%v", err)
	}
	trials, err := linktest.Plan(kinds, nil, clientDefaults)
	if err != nil {
		return "", err
	}
	if d.State != device.Up {
		return "", folder.Unavailable.Errorf("device %d is in state %s", index, stateOf(d))
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.list) == keptTests {
		if t.list[0].result == "" {
			return "", folder.Unavailable.Errorf("%d tests are waiting already", keptTests)
		}
		t.list = t.list[1:]
	}
	ctx, cancel := context.WithCancelCause(t.ctx)
	added := &test{id: strings.ToLower(rand.Text()[:12]), cancel: cancel, done: make(chan struct{}), state: queued}
	turn := make(chan struct{})
	if close(turn); len(t.list) > 0 {
		turn = t.list[len(t.list)-1].done
	}
	t.list = append(t.list, added)
	t.work.Go(func() {
		defer cancel(nil)
		var figures []linktest.Result
		var err error
		select {
		case <-turn:
			figures, err = t.measure(ctx, added, d, trials)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		t.finish(added, bus.TestResult{Type: name, Device: index}, figures, err)
		<-turn
		close(added.done)
	})
	return added.id, nil
}

func (t *tests) measure(ctx context.Context, one *test, d device.Device, trials []linktest.Trial) (figures []linktest.Result, err error) {
	t.progress(one, 0, "connecting")
	route, err := linktest.ToPeerOf(d)
	if err != nil {
		return nil, err
	}
	client, err := linktest.Dial(ctx, route, testPort, 0)
	if errors.Is(err, linktest.ErrNoServer) {
		return nil, fmt.Errorf("%s does not answer: start odl_tb5_daemon there", peerName(d))
	}
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for i, trial := range trials {
		advance := func(done float64) {
			t.progress(one, uint32(99*(float64(i)+min(done, 1))/float64(len(trials))), trial.String())
		}
		advance(0)
		results, err := client.Run(ctx, trial, linktest.Watcher{Busy: func() {}, Progress: advance})
		if err != nil {
			return figures, fmt.Errorf("%v: %w", trial, err)
		}
		figures = append(figures, results...)
	}
	return figures, nil
}

func (t *tests) progress(one *test, percent uint32, step string) {
	t.mu.Lock()
	isNew := one.percent != percent || one.step != step
	one.state, one.percent, one.step = running, percent, step
	t.mu.Unlock()
	if isNew {
		t.emit(bus.Name+".TestProgress", one.id, percent, step)
	}
}

func (t *tests) finish(one *test, result bus.TestResult, figures []linktest.Result, err error) {
	var output strings.Builder
	var summary []string
	table := report.Table{To: &output}
	for _, figure := range figures {
		_ = table.Write(figure) // a strings.Builder takes all
		value := fmt.Sprintf("%.1f Gb/s", figure.Gbps)
		if figure.RoundTrip != nil {
			value = fmt.Sprintf("%.1f µs a round trip", figure.RoundTrip.P50)
		}
		summary = append(summary, fmt.Sprintf("%s %s: %s (%s)", figure.Test, linktest.FormatSize(figure.Size), value, figure.Link))
	}
	state := completed
	if err != nil {
		state, summary = failed, append(summary, messageOf(err))
		fmt.Fprintln(&output, messageOf(err))
	}
	if errors.Is(err, errCancelled) {
		state = cancelled
	}
	result.Success, result.Output, result.Summary = err == nil, output.String(), strings.Join(summary, "\n")
	text := toJSON(struct {
		bus.TestResult
		Results []linktest.Result `json:"results,omitempty"`
	}{result, figures})

	t.mu.Lock()
	one.state, one.step, one.result = state, "", text
	if err == nil {
		one.percent = 100
	}
	t.mu.Unlock()
	t.log.Infof("test %s %s: %s", one.id, state, strings.Join(summary, "; "))
	t.emit(bus.Name+".TestCompleted", one.id, err == nil, text)
}

// find returns a copy of a test's record.
func (t *tests) find(id string) (test, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at := slices.IndexFunc(t.list, func(one *test) bool { return one.id == id }); at >= 0 {
		return *t.list[at], nil
	}
	return test{}, folder.NotFound.Errorf("there is no test %q", id)
}
