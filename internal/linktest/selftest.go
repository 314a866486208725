package linktest

import (
	"context"
	"time"
)

// SelfTest streams for a moment between a server and a client in this process, over sim.
func SelfTest(ctx context.Context) (Result, error) {
	route, err := localRoute("sim", "")
	if err != nil {
		return Result{}, err
	}
	server, err := Listen(route, 0)
	if err != nil {
		return Result{}, err
	}
	port := server.control.endpoint.Address().Port
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- server.Serve(ctx, func(Trial, []Result, error) {}) }()
	defer func() {
		stop()
		<-stopped // the client reports whatever failed
	}()

	client, err := Dial(ctx, route, port, 0)
	if err != nil {
		return Result{}, err
	}
	defer client.Close()
	trial := Trial{Test: Bandwidth, Size: 64 << 10, Duration: 10 * time.Millisecond}
	results, err := client.Run(ctx, trial, Watcher{Busy: func() {}, Progress: func(float64) {}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}
