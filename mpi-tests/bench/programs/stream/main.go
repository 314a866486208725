// Command stream measures a net.Conn of package odl. python/bench/stream.py does the same in Python.
//
//	stream send|receive ADDRESS COUNT SIZE...
//
// For each size the sender writes COUNT buffers, after a tenth as many to warm up. The receiver listens,
// times them, and prints the size and MB/s. It checks each buffer's number, and all of the last one.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"odl"
)

const patience = 30 * time.Second

func main() {
	if len(os.Args) < 5 {
		log.Fatal("usage: stream send|receive ADDRESS COUNT SIZE...")
	}
	if err := run(os.Args[1] == "send", os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(isSender bool, address string, words []string) error {
	numbers := make([]int, len(words))
	for i, word := range words {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 {
			return fmt.Errorf("%q is not a positive number", word)
		}
		numbers[i] = n
	}
	connect, measure := accept, receive
	if isSender {
		connect, measure = dial, send
	}
	conn, err := connect(address)
	if err != nil {
		return err
	}
	for _, size := range numbers[1:] {
		if err := measure(conn, size, numbers[0]); err != nil {
			return err
		}
	}
	return conn.Close()
}

func accept(address string) (net.Conn, error) {
	listener, err := odl.Listen(address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.Accept()
}

// dial waits for the receiver to start.
func dial(address string) (net.Conn, error) {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := odl.Dial(address); !errors.Is(err, syscall.ECONNREFUSED) || time.Since(start) > patience {
			return conn, err
		}
	}
}

func pattern(size int) []byte {
	buffer := make([]byte, size)
	for i := range buffer {
		buffer[i] = byte(i % 251)
	}
	return buffer
}

func send(conn net.Conn, size, count int) error {
	buffer := pattern(size)
	for i := -count / 10; i < count; i++ {
		buffer[0] = byte(i)
		if _, err := conn.Write(buffer); err != nil {
			return err
		}
	}
	return nil
}

func receive(conn net.Conn, size, count int) error {
	buffer := make([]byte, size)
	var start time.Time
	for i := -count / 10; i < count; i++ {
		if i == 0 {
			start = time.Now()
		}
		if _, err := io.ReadFull(conn, buffer); err != nil {
			return err
		}
		if buffer[0] != byte(i) {
			return fmt.Errorf("buffer %d has the number %d", i, buffer[0])
		}
	}
	took := time.Since(start)
	if !bytes.Equal(buffer[1:], pattern(size)[1:]) {
		return errors.New("the last buffer is corrupt")
	}
	fmt.Printf("%d %.2f\n", size, float64(size)*float64(count)/took.Seconds()/1e6)
	return nil
}
