package linktest

import "time"

// The directions of a Result.
const (
	ToServer   = "to-server"
	FromServer = "from-server"
	Echo       = "round-trip"
)

// Result is one direction of a trial, as its receiver counted it.
type Result struct {
	Test Test `json:"test"`
	// Link is what carried the trial: tb, tb-loopback, tb-simulated, sim or shm.
	Link      string  `json:"link"`
	Size      int     `json:"size"`
	Direction string  `json:"direction"`
	Streams   int     `json:"streams"`
	Messages  uint64  `json:"messages"`
	Bytes     uint64  `json:"bytes"`
	Seconds   float64 `json:"seconds"`
	// Retransmits counts the frames that this host sent again during the whole trial.
	Retransmits uint64 `json:"retransmits"`

	Gbps float64 `json:"gbps,omitempty"`
	// Fairness is Jain's index of mimo's streams: 1 if they are equally fast, 1/n if one has it all.
	Fairness  float64    `json:"fairness,omitempty"`
	RoundTrip *RoundTrip `json:"round_trip_us,omitempty"`
	LoadGbps  float64    `json:"load_gbps,omitempty"`
}

func gbps(bytes uint64, elapsed time.Duration) float64 {
	return float64(bytes) * 8 / float64(max(elapsed, 1))
}

// summarise turns a tally for each flow into a result for each direction.
func summarise(trial Trial, tallies []tally, link string, retransmits uint64) []Result {
	byDirection := map[string][]tally{}
	for i, f := range trial.flows() {
		direction := ToServer
		if f.pings {
			direction = Echo
		} else if f.fromServer {
			direction = FromServer
		}
		byDirection[direction] = append(byDirection[direction], tallies[i])
	}
	result := func(direction string) Result {
		r := total(byDirection[direction])
		r.Test, r.Link, r.Size, r.Direction, r.Retransmits = trial.Test, link, trial.Size, direction, retransmits
		if trial.Test != MIMO {
			r.Fairness = 0
		}
		return r
	}
	switch {
	case !trial.Test.streams():
		r := result(Echo)
		r.Gbps, r.RoundTrip, r.LoadGbps = 0, tallies[0].RoundTrip, total(byDirection[ToServer]).Gbps
		return []Result{r}
	case trial.Bidirectional:
		return []Result{result(ToServer), result(FromServer)}
	}
	return []Result{result(ToServer)}
}

// total adds up streams that ran side by side, over the time of the slowest.
func total(tallies []tally) Result {
	r := Result{Streams: len(tallies)}
	var longest time.Duration
	var sum, squares float64
	for _, t := range tallies {
		r.Messages += t.Messages
		r.Bytes += t.Bytes
		longest = max(longest, t.Elapsed)
		rate := gbps(t.Bytes, t.Elapsed)
		sum, squares = sum+rate, squares+rate*rate
	}
	r.Seconds, r.Gbps = longest.Seconds(), gbps(r.Bytes, longest)
	if squares > 0 {
		r.Fairness = sum * sum / (float64(len(tallies)) * squares)
	}
	return r
}
