package progress

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/ring"
	"odl/internal/shortcut"
)

// mailbox is an Engine with one inbox. Each frame is a completion.
type mailbox struct {
	Driver
	time             clock.Clock
	bell, eventfd    int
	wake             ring.Wake
	waiting, taken   int
	isClosed, isTrap bool
	// writeIn, unless 0, counts down the passes until a one-sided write comes.
	writeIn int
}

func newMailbox(t *testing.T) *mailbox {
	m := &mailbox{time: clock.New(clock.Monotonic)}
	poller, err := NewPoller()
	require.NoError(t, err)
	m.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	closeBell, err := poller.Watch(m.bell, nil)
	require.NoError(t, err)
	m.Init(m, &m.time)
	m.locked(func() { m.Start(poller) })
	t.Cleanup(func() {
		m.locked(func() { m.isClosed = true })
		m.Stop()
		closeBell()
	})
	return m
}

func (m *mailbox) Pass() bool {
	if m.isTrap {
		panic("a bug")
	}
	m.time.Read()
	if m.writeIn == 1 {
		m.OneSidedFrames++
	}
	m.writeIn = max(m.writeIn-1, 0)
	moved := m.waiting > 0
	for ; m.waiting > 0; m.waiting-- {
		m.taken++
		m.NoteCompletion()
	}
	return moved
}

func (m *mailbox) Arm(wake ring.Wake) time.Duration {
	m.wake = wake
	if m.waiting > 0 {
		return 0
	}
	return clock.Never
}

func (m *mailbox) SetSleeper(eventfd int)               { m.eventfd = eventfd }
func (m *mailbox) HasOutput() bool                      { return false }
func (m *mailbox) HasOperations() bool                  { return false }
func (m *mailbox) FramesSent() uint64                   { return 0 }
func (m *mailbox) ShareInboxes(*shortcut.Endpoint) bool { return false }
func (m *mailbox) IsClosed() bool                       { return m.isClosed }
func (m *mailbox) BreakDown(any)                        { m.isClosed = true }

func (m *mailbox) locked(step func()) {
	m.Lock()
	defer m.Unlock()
	step()
}

// deliver does as a peer does, and returns which doorbell it rang.
func (m *mailbox) deliver() (rang ring.Wake) {
	m.locked(func() {
		m.waiting++
		rang, m.wake = m.wake, ring.WakeNever
		if rang == ring.WakeSleeper {
			ring.Signal(m.eventfd)
		} else if rang != ring.WakeNever {
			ring.Signal(m.bell)
		}
	})
	return rang
}

func (m *mailbox) await(t *testing.T, meanwhile func(), holds func() bool) {
	t.Helper()
	for deadline, done := time.Now().Add(time.Minute), false; !done; {
		require.True(t, time.Now().Before(deadline), "it never came to hold")
		meanwhile()
		m.locked(func() { done = holds() })
	}
}

func nap() { time.Sleep(100 * time.Microsecond) }

func TestDoorbellsAreOffOnlyWhileTheProgramPolls(t *testing.T) {
	m := newMailbox(t)
	poll := func() { m.locked(func() { m.Poll() }) }
	m.await(t, poll, func() bool { return m.wake == ring.WakeNever })
	m.deliver()
	m.await(t, nap, func() bool { return m.taken == 1 && m.wake == ring.WakeAlways })
	require.Equal(t, ring.WakeAlways, m.deliver())
	m.await(t, nap, func() bool { return m.taken == 2 })
}

func readEventfd(t *testing.T, eventfd int) {
	const aMinute = 60_000
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(eventfd), Events: unix.POLLIN}}, aMinute)
		if err == nil {
			require.Equal(t, 1, n, "the sleeper was not woken")
			break
		}
	}
	_, err := unix.Read(eventfd, make([]byte, 8))
	require.NoError(t, err)
}

func TestPeerWakesTheSleeperItself(t *testing.T) {
	m := newMailbox(t)
	var eventfd int
	var first, second bool
	m.locked(func() {
		eventfd, first = m.BeginSleep()
		_, second = m.BeginSleep()
		require.Equal(t, ring.WakeSleeper, m.wake)
	})
	require.Equal(t, []bool{true, false}, []bool{first, second})
	m.deliver()
	readEventfd(t, eventfd)
	m.locked(func() {
		m.EndSleep()
		require.Equal(t, 1, m.taken)
		require.Equal(t, ring.WakeAlways, m.wake, "the second caller counts on the progress thread")
	})
}

func TestProgramThatStopsSleepingBrisklyIsStillServed(t *testing.T) {
	m := newMailbox(t)
	brief := func() {
		m.locked(func() {
			m.BeginSleep()
			m.EndSleep()
			m.Idle()
		})
	}
	m.await(t, brief, func() bool { return m.wake == ring.WakeNever })
	m.deliver()
	m.await(t, nap, func() bool { return m.taken == 1 })
}

func TestFrameThatCameBeforeTheSleepEndsIt(t *testing.T) {
	m := newMailbox(t)
	var eventfd int
	m.locked(func() {
		m.waiting++
		eventfd, _ = m.BeginSleep()
	})
	readEventfd(t, eventfd)
	m.locked(m.EndSleep)
}

func TestThreadTakesTheDoorbellsBackFromASleeper(t *testing.T) {
	m := newMailbox(t)
	var eventfd int
	m.locked(func() { eventfd, _ = m.BeginSleep() })
	m.await(t, nap, func() bool { return m.wake == ring.WakeAlways })
	require.Equal(t, ring.WakeAlways, m.deliver())
	readEventfd(t, eventfd)
	m.locked(func() {
		require.Equal(t, 1, m.taken)
		m.EndSleep()
	})
}

func TestPanicOnTheThreadEndsOnlyThatEngine(t *testing.T) {
	broken, sound := newMailbox(t), newMailbox(t)
	broken.locked(func() { broken.isTrap = true })
	broken.deliver()
	broken.await(t, nap, func() bool { return broken.isClosed })
	sound.deliver()
	sound.await(t, nap, func() bool { return sound.taken == 1 })
}

func TestBusyPollGivesWayToAWaiter(t *testing.T) {
	// The clock stands still, so nothing else would end the poll.
	m := &mailbox{time: clock.New(func() time.Duration { return 0 })}
	m.Init(m, &m.time)
	m.Lock()
	var waiter sync.WaitGroup
	waiter.Go(func() { m.locked(func() {}) })
	require.False(t, m.awaitFrames())
	m.Unlock()
	waiter.Wait()
}

func TestLockExcludesAndStarvesNobody(t *testing.T) {
	const threads, turns = 8, 5000
	var lock Driver
	var count int
	var all sync.WaitGroup
	for range threads {
		all.Go(func() {
			for range turns {
				lock.Lock()
				count++
				lock.Unlock()
			}
		})
	}
	// This one locks in a loop, as a thread that polls does, until the others are through.
	for done := false; !done; {
		lock.Lock()
		done = count == threads*turns
		lock.Unlock()
	}
	all.Wait()
	require.True(t, lock.TryLock())
}

func TestPollLingersOnlyForAProgramThatSpinsOnMemory(t *testing.T) {
	m := newMailbox(t)
	m.Lock()
	defer m.Unlock()
	// A clock that counts its readings keeps the test from depending on speed.
	m.time = clock.New(func() time.Duration { return m.time.Now + time.Microsecond })
	// round posts, completes, and reports whether the answer that comes two passes later was waited for.
	round := func(writeIn int) bool {
		m.EndPost()
		m.waiting, m.writeIn = 1, writeIn
		before := m.OneSidedFrames
		completed, _ := m.Poll()
		require.True(t, completed)
		return m.OneSidedFrames != before
	}
	m.disarm()
	require.False(t, round(3))

	m.writeIn = 1
	m.passInBackground()
	for range 4 * oneSidedTrust {
		require.True(t, round(3))
		require.Equal(t, ring.WakeNever, m.armed)
	}

	for m.linger.credit >= 0 {
		require.False(t, round(0))
		require.Equal(t, ring.WakeUrgent, m.armed)
	}
	require.False(t, round(3), "it has stopped paying")
}
