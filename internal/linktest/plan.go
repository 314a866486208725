package linktest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// MaxSizes is the most sizes in a sweep.
const MaxSizes = 64

var defaults = map[Test]struct {
	sizes      []int
	iterations int
}{
	Bandwidth:   {sizes: []int{4 << 10, 64 << 10, 1 << 20}},
	Latency:     {sizes: []int{64}, iterations: 10000},
	LatencyLoad: {sizes: []int{64}, iterations: 5000},
	Jitter:      {sizes: []int{64}, iterations: 10000},
	MIMO:        {sizes: []int{1 << 20}},
}

// Plan returns a checked trial for each test and size, taking the other fields from base.
// With no sizes, or no iterations, each test has its own.
func Plan(tests []Test, sizes []int, base Trial) ([]Trial, error) {
	var trials []Trial
	for _, test := range tests {
		sweep := sizes
		if len(sweep) == 0 {
			sweep = defaults[test].sizes
		}
		for _, size := range sweep {
			trial := base
			trial.Test, trial.Size = test, size
			trial.Iterations = cmp.Or(base.Iterations, defaults[test].iterations)
			if err := trial.Check(); err != nil {
				return nil, err
			}
			trials = append(trials, trial)
		}
	}
	return trials, nil
}

func splitList(list string) []string {
	items := strings.Split(strings.ReplaceAll(list, "/", ","), ",")
	for i := range items {
		items[i] = strings.ToLower(strings.TrimSpace(items[i]))
	}
	return items
}

// ParseTests reads a list of test names.
func ParseTests(list string) ([]Test, error) {
	short := map[string][]Test{"bw": {Bandwidth}, "lat": {Latency}, "lat-load": {LatencyLoad}, "all": Tests}
	var tests []Test
	for _, name := range splitList(list) {
		switch {
		case short[name] != nil:
			tests = append(tests, short[name]...)
		case slices.Contains(Tests, Test(name)):
			tests = append(tests, Test(name))
		default:
			return nil, fmt.Errorf("there is no test %q: choose bandwidth, latency, latency-load, jitter, mimo or all", name)
		}
	}
	return tests, nil
}

// ParseSizes reads a list of sizes, in which LOW:HIGH stands for LOW and its doublings up to HIGH.
func ParseSizes(list string) ([]int, error) {
	var sizes []int
	for _, item := range splitList(list) {
		first, last, isRange := strings.Cut(item, ":")
		if !isRange {
			last = first
		}
		low, errLow := ParseSize(first)
		high, errHigh := ParseSize(last)
		if err := cmp.Or(errLow, errHigh); err != nil {
			return nil, err
		}
		if low > high {
			return nil, fmt.Errorf("the range %q runs backwards", item)
		}
		for size := low; size <= high; size *= 2 {
			sizes = append(sizes, size)
		}
		if len(sizes) > MaxSizes {
			return nil, fmt.Errorf("a sweep has at most %d sizes", MaxSizes)
		}
	}
	return sizes, nil
}

// ParseSize reads a message size such as 64, 4k or 1MiB. The suffixes are powers of 1024.
func ParseSize(text string) (int, error) {
	size, err := units.RAMInBytes(strings.TrimSpace(text))
	if err != nil || size < 1 || size > MaxBytes {
		return 0, fmt.Errorf("%q is not a size from 1 to %s, such as 64, 4K or 1M", text, FormatSize(MaxBytes))
	}
	return int(size), nil
}

// FormatSize writes a size in binary units.
func FormatSize(size int) string { return units.BytesSize(float64(size)) }

// ParseDuration reads a number of seconds, or a time with its unit.
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%q is not a time above 0, such as 10, 500ms or 2m", text)
	}
	return duration, nil
}
