package daemon

import (
	"os"
	"regexp"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
)

// OdinLink's limits for GetRecentLogs.
const mostLines, usualLines = 500, 100

var ourKernelLines = regexp.MustCompile(`(?im)^<\d+>(.*(?:odl|thunderbolt|usb4).*)$`)

// logLines keeps the end of the daemon's log.
type logLines struct {
	mu    sync.Mutex
	lines []string
}

// newLogger writes to standard error, where the journal adds the time, and with the time to l.
func (l *logLines) newLogger() *zap.SugaredLogger {
	plain := zapcore.EncoderConfig{LevelKey: "level", EncodeLevel: zapcore.LowercaseLevelEncoder, MessageKey: "message", ConsoleSeparator: ": "}
	timed := plain
	timed.TimeKey, timed.EncodeTime = "time", zapcore.RFC3339TimeEncoder
	return zap.New(zapcore.NewTee(
		zapcore.NewCore(zapcore.NewConsoleEncoder(plain), zapcore.Lock(os.Stderr), zap.InfoLevel),
		zapcore.NewCore(zapcore.NewConsoleEncoder(timed), zapcore.AddSync(l), zap.InfoLevel),
	)).Sugar()
}

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = last(append(l.lines, string(line)), mostLines)
	return len(line), nil
}

func last(lines []string, count int) []string { return lines[max(0, len(lines)-count):] }

// recent returns up to count lines of the kernel's about the cables, and as many of the daemon's.
func (l *logLines) recent(count uint32) string {
	if count == 0 || count > mostLines {
		count = usualLines
	}
	var lines []string
	buffer := make([]byte, 1<<20)
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, buffer)
	if err != nil {
		n, lines = 0, []string{"kernel: its log cannot be read: " + err.Error() + "\n"}
	}
	for _, match := range ourKernelLines.FindAllSubmatch(buffer[:n], -1) {
		lines = append(lines, "kernel: "+string(match[1])+"\n")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(append(last(lines, int(count)), last(l.lines, int(count))...), "")
}
