package netconn

// A long piece moves in place, so the core uses the caller's buffer during the call. A peer that is
// stopped or unplugged would then hold the call past its deadline. So the buffer is a region, which can be
// taken back at once. That leaves a hole in the stream, and so ends the connection.
//
// To keep that rare, a loan is not taken back before loanTime is over, and none is made if the deadline is
// nearer than that.

import (
	"time"

	"odl/fabric"
)

const loanTime = time.Second

// loan is a part of a caller's buffer that the core is using. The zero value is none.
type loan struct {
	region *fabric.Region
	due    time.Time
}

func (l *loan) isOut() bool { return l.region != nil }

// begin lends a buffer, and reports false if the deadline is too near.
func (l *loan) begin(s *station, buffer []byte, deadline time.Time) bool {
	due := time.Now().Add(loanTime)
	if !deadline.IsZero() && deadline.Before(due) {
		return false
	}
	region, err := s.domain.Register(fabric.RegionConfig{Memory: [][]byte{buffer}, KeyBits: 64})
	*l = loan{region, due}
	return err == nil
}

// end returns once the core will not touch the buffer again.
func (l *loan) end() {
	l.region.Close()
	*l = loan{}
}

// awaitLoan waits until done holds, and ends the loan. If the call has to end first, it aborts the
// connection. Only ErrPaused leaves the loan out.
func (c *Conn) awaitLoan(d *direction, pause time.Time, done func() bool) error {
	for !done() {
		until := d.deadline
		if err := c.interruption(d); err != nil {
			until = d.loan.due
			if hasPassed(until) {
				d.loan.end()
				c.abort()
				return err
			}
		} else if hasPassed(pause) {
			return ErrPaused
		} else {
			until = earliest(until, pause)
		}
		c.station.wait(&d.waiter, until)
	}
	d.loan.end()
	return nil
}
